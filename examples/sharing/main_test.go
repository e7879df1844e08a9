package main

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
)

func TestEachInstanceServesItsShare(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		if _, err := deploy.Verticle(k.Context(), func() *site { return &site{} }, deploy.Instances(2)); err != nil {
			t.Fatal(err)
		}
		var answers strings.Builder
		for range 4 {
			response, err := k.Client().Get("http://localhost:8080") // in memory, with a connection for each request
			if err != nil {
				t.Fatal(err)
			}
			_, err = io.Copy(&answers, response.Body)
			if err := errors.Join(err, response.Body.Close()); err != nil {
				t.Fatal(err)
			}
		}
		for _, want := range []string{"instance 1 of 2, request 2", "instance 2 of 2, request 2"} {
			if !strings.Contains(answers.String(), want) {
				t.Errorf("%q is missing from the answers:\n%s", want, answers.String())
			}
		}
	})
}
