package admin_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestOneDeliveryIsRetriedOrDropped(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		testutil.OK(t, charge.Send(f.Ctx, "a", "first"))
		testutil.OK(t, charge.Send(f.Ctx, "a", "second"))
		settle()
		stuck := get[[]item](f, "/stuck/wallet")
		f.isMended.Store(true)
		first, second := "POST /kinds/wallet/a/stuck/"+stuck[0].ID, "POST /kinds/wallet/a/stuck/"+stuck[1].ID
		f.expect(404, "POST /kinds/wallet/b/stuck/"+stuck[0].ID+"/drop", "")
		f.expect(200, first+"/drop", "")
		testutil.Equal(t, string(get[[]item](f, "/stuck/wallet")[0].Body), `"second"`)
		f.expect(200, second+"/retry", "")
		settle()
		testutil.Equal(t, f.balance("a"), -1)
		f.expect(404, first+"/retry", "")
		f.expect(404, second+"/drop", "")
		testutil.Has(t, f.Log(), "verb=drop kind=wallet key=a", "id="+stuck[0].ID+" method=charge")
	})
}

func TestAllThatMatchAreRetriedOrDropped(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		host := f.hostWallets()
		for i := range 50 {
			testutil.OK(t, charge.Send(f.Ctx, fmt.Sprint("parked-", i), "x"))
		}
		testutil.OK(t, notify.Send(f.Ctx, "failing", "letter"))
		settle()
		for query, want := range map[string]int{
			"": 51, "parked=true": 50, "parked=false": 1, "method=charge": 50, "error=mail+server": 1, "key=parked-7": 1,
			"key=parked-7&method=notify": 0,
		} {
			found, _ := f.all("/stuck/wallet?limit=20&" + query)
			testutil.Equal(t, len(found), want)
		}
		testutil.Equal(t, string(get[[]item](f, "/stuck/wallet?parked=false")[0].Body), `"letter"`)

		f.undeploy(host)
		testutil.Has(t, f.expect(503, "POST /stuck/wallet/drop?all=true", "").Body.String(), "after 0 of 51 deliveries")
		f.hostWallets()
		testutil.Equal(t, f.text("POST /stuck/wallet/drop?error=mail"), `{"done":1,"gone":0}`)
		testutil.Equal(t, f.text("POST /stuck/wallet/retry?all=true"), `{"done":50,"gone":0}`) // and each parks again
		settle()

		f.isMended.Store(true)
		w := f.expect(200, "POST /stuck/wallet/retry?method=charge&limit=30", "")
		testutil.Has(t, w.Body.String(), `"done":30`)
		testutil.Has(t, f.text("POST /stuck/wallet/retry"+nextQuery(w)), `"done":20`)
		settle()
		testutil.Equal(t, f.text("GET /stuck/wallet"), "[]")
		testutil.Are(t, []int{f.balance("parked-0"), f.balance("parked-49"), f.balance("failing")}, -1, -1, 0)
	})
}

func TestAFeedIsDroppedOnceNoHostHasIt(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		host := f.hostWallets(entity.Feed("copy/1", func(context.Context, []entity.Change[wallet]) error { return nil }))
		testutil.Equal(t, get[[]item](f, "/feeds/wallet")[0].Name, "copy/1")
		testutil.Has(t, f.expect(409, "DELETE /feeds/wallet/copy%2F1", "").Body.String(), "while a host has it")
		f.undeploy(host)
		f.expect(200, "DELETE /feeds/wallet/copy%2F1", "")
		testutil.Equal(t, f.text("GET /feeds/wallet"), "[]")
		f.expect(404, "DELETE /feeds/wallet/copy%2F1", "")
	})
}
