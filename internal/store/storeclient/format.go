package storeclient

import (
	"context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// RequireFormat raises the store's format to that one, if it is lower.
func (c *Client) RequireFormat(ctx context.Context, format uint32) error {
	if format > records.NewestFormat {
		return fmt.Errorf("the store cannot be raised to format %d: this program reads up to %d", format, records.NewestFormat)
	}
	for c.format.Load() < format {
		err := c.raiseFormat(ctx, format)
		if err != nil && !errors.Is(err, storage.ErrConflict) {
			return err
		}
	}
	return nil
}

func (c *Client) raiseFormat(ctx context.Context, format uint32) error {
	// A new exclusive store gets its Meta with the first commit.
	err := c.Commit(ctx, records.CatchUp()...)
	if err != nil {
		return err
	}
	record, err := c.Get(ctx, records.MetaKey)
	if err != nil {
		return err
	}
	meta, err := records.DecodeMeta(record.Value)
	if err != nil {
		return err
	}
	if meta.GetFormat() < format {
		meta.Format = format
		err = c.Commit(ctx, storage.Put(records.MetaKey, records.Encode(meta)).If(record.Version))
	}
	if err == nil {
		c.format.Store(meta.GetFormat())
	}
	return err
}
