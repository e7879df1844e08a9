package entity_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/store"
)

type ticket struct {
	Team   string
	Opened time.Time
	Closed bool
}

var (
	tickets   = entity.NewKind[ticket]("ticket")
	setTicket = entity.NewMethod[ticket, struct{}](tickets, "set")
)

var openTickets = entity.NewIndex(tickets, "open by team", func(t ticket) (group string, order int64) {
	if t.Closed {
		return "", 0
	}
	return t.Team, t.Opened.UnixMilli()
})

// startHelpDesk returns a runtime that has three tickets of the team "web", of which the first is closed.
func startHelpDesk(opts ...entity.Option) *vertigo.Runtime {
	rt, err := vertigo.New(vertigo.WithStore(store.Memory()))
	if err != nil {
		log.Fatal(err)
	}
	set := setTicket.Handle(func(t *entity.Turn[ticket], to ticket) (struct{}, error) {
		*t.State = to
		return struct{}{}, nil
	})
	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error { return tickets.Host(ctx, append(opts, set)...) })
	for i := 1; err == nil && i <= 3; i++ {
		_, err = setTicket.Request(rt.Context(), fmt.Sprint("t-", i), ticket{Team: "web", Opened: time.Unix(int64(10-i), 0), Closed: i == 1})
	}
	if err != nil {
		log.Fatal(err)
	}
	return rt
}

func ExampleKind_Get() {
	rt := startHelpDesk()
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()

	state, found, err := tickets.Get(ctx, "t-1")
	fmt.Println(state.Team, found, err)
	// Output: web true <nil>
}

func ExampleKind_Watch() {
	rt := startHelpDesk()
	defer func() { _ = rt.Close(context.Background()) }()

	awaitClosed := func(ctx context.Context) error {
		for state, err := range tickets.Watch(ctx, "t-1") {
			if err != nil {
				return err
			}
			if state.Closed {
				break
			}
		}
		return nil
	}
	fmt.Println(awaitClosed(rt.Context()))
	// Output: <nil>
}

func pageOfTickets(ctx context.Context, team, cursor string) (page []entity.Entry[ticket], _ error) {
	for entry, err := range openTickets.List(ctx, team, entity.After(cursor)) {
		if err != nil {
			return nil, err
		}
		page = append(page, entry)
		if len(page) == 50 {
			break // the next page comes after entry.Cursor
		}
	}
	return page, nil
}

func ExampleIndex_List() {
	rt := startHelpDesk(openTickets.Maintain())
	defer func() { _ = rt.Close(context.Background()) }()

	page, err := pageOfTickets(rt.Context(), "web", "")
	if err != nil {
		log.Fatal(err)
	}
	for _, entry := range page {
		fmt.Println(entry.Key)
	}
	// Output:
	// t-3
	// t-2
}

// searchEngine stands for another service, and says when it has been given a closed ticket.
type searchEngine chan string

func (s searchEngine) put(_ context.Context, key string, _ uint64, state *ticket) error {
	if state != nil && state.Closed {
		s <- key
	}
	return nil
}

func ExampleFeed() {
	search := make(searchEngine, 1)
	copyTickets := entity.Feed("search", func(ctx context.Context, changes []entity.Change[ticket]) error {
		for _, change := range changes {
			if err := search.put(ctx, change.Key, change.Version, change.State); err != nil {
				return err
			}
		}
		return nil
	})
	rt := startHelpDesk(copyTickets)
	defer func() { _ = rt.Close(context.Background()) }()

	fmt.Println(<-search)
	// Output: t-1
}

func ExampleKind_Purge() {
	rt := startHelpDesk()
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()

	err := tickets.Purge(ctx, "t-2")
	if err != nil {
		log.Fatal(err)
	}
	_, found, err := tickets.Get(ctx, "t-2")
	fmt.Println(found, err)
	// Output: false <nil>
}
