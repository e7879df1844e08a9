package change

import (
	"strings"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// purge removes records, but leaves of a receipt its key, so that a repeat of its ID is refused.
func (b *builder) purge(entries []storage.Entry) {
	for _, e := range entries {
		switch {
		case e.Key.Table == storage.Stuck:
			b.removeStuck(records.IsParked(e.Key), records.StuckItem(e.Key))
		case e.Key.Table == storage.Receipts && !strings.HasPrefix(e.Key.Item, b.at.Mark("").Item):
			erased := records.PutReceipt(e.Key, &storev1.Receipt{Purged: true})
			if e.TTL > 0 {
				erased.TTL = e.TTL
			}
			b.Writes = append(b.Writes, erased)
		default:
			b.remove(e.Key)
		}
	}
}
