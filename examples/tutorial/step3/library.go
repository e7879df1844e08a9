package main

import (
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

type loan struct {
	Reader string
	For    time.Duration
}

// book is the stored state of one title.
type book struct {
	Reader string `json:"reader"` // who has it now
	Loans  int    `json:"loans"`  // how often it has been lent
}

var (
	books   = entity.NewKind[book]("book")
	borrow  = entity.NewMethod[loan, book](books, "borrow")
	endLoan = entity.NewMethod[struct{}, struct{}](books, "end-loan")
	look    = entity.NewMethod[struct{}, book](books, "look")
)

type library struct{}

func (*library) Start(ctx *vertigo.Context) error {
	return books.Host(ctx, borrow.Handle(onBorrow), endLoan.Handle(onEndLoan), look.View(onLook))
}

func onBorrow(t *entity.Turn[book], want loan) (book, error) {
	if want.Reader == "" {
		return book{}, &eventbus.Failure{Code: 400, Message: "a loan needs a reader"}
	}
	if t.State.Reader != "" {
		return book{}, &eventbus.Failure{Code: 409, Message: "that book is out"}
	}
	t.State.Reader = want.Reader
	t.State.Loans++
	return *t.State, endLoan.Remind(t, "due", time.Now().Add(want.For), struct{}{})
}

func onEndLoan(t *entity.Turn[book], _ struct{}) (struct{}, error) {
	t.State.Reader = ""
	return struct{}{}, nil
}

func onLook(t *entity.Turn[book], _ struct{}) (book, error) { return *t.State, nil }
