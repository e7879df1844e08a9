package main

import (
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

type loan struct {
	Reader  string
	Seconds int32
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
)

type library struct{}

func (*library) Start(ctx *vertigo.Context) error {
	return books.Host(ctx, borrow.Handle(onBorrow), endLoan.Handle(onEndLoan))
}

func onBorrow(t *entity.Turn[book], want loan) (book, error) {
	if want.Reader == "" || want.Seconds <= 0 {
		return book{}, &eventbus.Failure{Code: 400, Message: "a loan needs a reader and its seconds"}
	}
	if t.State.Reader != "" {
		return book{}, &eventbus.Failure{Code: 409, Message: "that book is out"}
	}
	t.State.Reader = want.Reader
	t.State.Loans++
	due := time.Now().Add(time.Duration(want.Seconds) * time.Second)
	return *t.State, endLoan.Remind(t, "due", due, struct{}{})
}

func onEndLoan(t *entity.Turn[book], _ struct{}) (struct{}, error) {
	t.State.Reader = ""
	return struct{}{}, nil
}
