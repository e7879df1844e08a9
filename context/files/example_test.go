package files_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/files"
	"github.com/vertigo/vertigo/deploy"
)

func Example() {
	dir, err := os.MkdirTemp("", "journal")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()

	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		journal, err := files.Create(ctx, filepath.Join(dir, "journal")) // it closes with the instance
		if err != nil {
			return err
		}
		fmt.Fprintln(journal, "started")
		if err := journal.Sync(); err != nil { // this also reports a write that failed
			return err
		}

		text, err := files.ReadFile(ctx, journal.Name())
		fmt.Print(string(text))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: started
}
