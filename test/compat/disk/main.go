// Command disk uses a disk store, and is built against the last release and against this tree.
//
//	disk sell DIR ROUND    sells a seat of each show with the round's IDs, and prints how many are then sold in all
//	disk backup DIR FILE
//	disk restore DIR FILE
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/store/disk"
)

const showCount = 1000

type show struct {
	Sold  int
	Notes string
}

var (
	shows    = entity.NewKind[show]("show")
	sellSeat = entity.NewMethod[string, int](shows, "sell")
	soldOf   = entity.NewMethod[string, int](shows, "sold")
)

type boxOffice struct{}

func (*boxOffice) Start(ctx *vertigo.Context) error {
	sell := func(t *entity.Turn[show], notes string) (int, error) {
		t.State.Sold++
		t.State.Notes += notes
		return t.State.Sold, nil
	}
	sold := func(t *entity.Turn[show], notes string) (int, error) {
		if t.State.Notes != strings.Repeat(notes, t.State.Sold) {
			return 0, errors.New("the notes have changed")
		}
		return t.State.Sold, nil
	}
	return shows.Host(ctx, sellSeat.Handle(sell), soldOf.Handle(sold))
}

func main() {
	commands := map[string]func(dir, argument string) error{"sell": sell, "backup": backUp, "restore": restore}
	if len(os.Args) != 4 || commands[os.Args[1]] == nil {
		log.Fatal("usage: disk sell|backup|restore DIR ARGUMENT")
	}
	err := commands[os.Args[1]](os.Args[2], os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
}

// sell does not close the store, so the next to open it finds it as after a kill.
func sell(dir, round string) error {
	kept, err := disk.Open(dir)
	if err != nil {
		return err
	}
	rt, err := vertigo.New(vertigo.WithStore(kept))
	if err != nil {
		return err
	}
	ctx := rt.Context()
	_, err = deploy.Verticle(ctx, func() *boxOffice { return &boxOffice{} })
	if err != nil {
		return err
	}
	var total atomic.Int64
	var callers errgroup.Group
	callers.SetLimit(100)
	for i := range showCount {
		callers.Go(func() error {
			name := fmt.Sprint("show-", i)
			notes := strings.Repeat(name, i%50*i%700)
			_, err := sellSeat.Request(ctx, name, notes, entity.ID(round))
			if err != nil {
				return err
			}
			sold, err := soldOf.Request(ctx, name, notes)
			total.Add(int64(sold))
			return err
		})
	}
	err = callers.Wait()
	fmt.Printf("%d sold.\n", total.Load())
	return err
}

func backUp(dir, path string) error {
	kept, err := disk.Open(dir)
	if err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return errors.Join(err, kept.Close())
	}
	return errors.Join(disk.Backup(context.Background(), kept, f), f.Close(), kept.Close())
}

func restore(dir, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(disk.Restore(dir, f), f.Close())
}
