package disk

import (
	"context"
	"io"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// BackUp is [Backup] for the admin API, which does not link this package.
func (b *backend) BackUp(ctx context.Context, w io.Writer) error {
	return Backup(ctx, storage.AsStore(b), w)
}
