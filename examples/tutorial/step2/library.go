package main

import (
	"context"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

type loan struct{ Title, Reader string }

type book struct {
	Reader string `json:"reader"` // who has it now
	Loans  int    `json:"loans"`  // how often it has been lent
}

// An address has a name, a type of message and a type of reply.
var borrow = eventbus.NewAddress[loan, book]("library.borrow")

type library struct{ books map[string]book } // no lock

func (l *library) Start(ctx *vertigo.Context) error {
	l.books = map[string]book{}
	_, err := borrow.Handle(ctx, l.onBorrow)
	return err
}

func (l *library) onBorrow(_ context.Context, want loan) (book, error) {
	b := l.books[want.Title]
	if want.Reader == "" {
		return book{}, &eventbus.Failure{Code: 400, Message: "a loan needs a reader"}
	}
	if b.Reader != "" {
		return book{}, &eventbus.Failure{Code: 409, Message: "that book is out"}
	}
	b.Reader = want.Reader
	b.Loans++
	l.books[want.Title] = b
	return b, nil
}
