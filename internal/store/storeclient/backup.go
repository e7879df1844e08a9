package storeclient

import (
	"context"
	"io"
)

// BackupSource is a backend that can write a backup of itself. Through it a package takes one without linking that backend.
type BackupSource interface {
	// BackUp blocks its goroutine.
	BackUp(ctx context.Context, w io.Writer) error
}

// BackupSource returns nil unless the backend is one.
func (c *Client) BackupSource() BackupSource {
	source, _ := c.link.backend.(BackupSource)
	return source
}
