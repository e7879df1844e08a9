package main

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/actortest"
)

// readCatalog returns the names on all the pages.
func readCatalog(k *actortest.Kit) (names []string, pages int) {
	for after := ""; pages == 0 || after != ""; pages++ {
		page := must(listLots(k.Context(), after))
		for _, p := range page.Lots {
			names = append(names, p.Lot)
		}
		after = page.Next
	}
	return names, pages
}

func TestThePagesHaveEachOpenLotOnceByDeadline(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		deployHouse(k)
		var want []string
		for i := range 2*pageSize + 1 {
			name := fmt.Sprint("lot-", 100-i)
			must(openLot.Request(k.Context(), name, listing{Seller: "grace", Seconds: 60 * (i + 1)}))
			want = append(want, name)
		}
		if got, pages := readCatalog(k); pages != 3 || !slices.Equal(got, want) {
			t.Errorf("%d pages have %v, want 3 with %v", pages, got, want)
		}

		reboot(k)
		k.Advance(time.Minute)
		if got, pages := readCatalog(k); pages != 2 || !slices.Equal(got, want[1:]) {
			t.Errorf("once the first has closed, %d pages have %v, want 2 with %v", pages, got, want[1:])
		}
	})
}
