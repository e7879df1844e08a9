package admin

import (
	"net/http"
	"time"
)

// stallLimit is how long a client may take over each part of a backup.
const stallLimit = time.Minute

func (c *call) backUp() error {
	err := c.openStore()
	if err != nil {
		return err
	}
	source := c.store.BackupSource()
	if source == nil {
		return refuse(http.StatusNotImplemented, "this route backs up only a disk store, and this is a %s store", c.store.Traits().Name)
	}
	if c.r.Method == http.MethodHead {
		describeBackup(c.w.Header())
		return nil
	}
	extendDeadline(c.w, time.Time{}) // the store copies its records before it writes the first
	return source.BackUp(c.r.Context(), backupWriter{c})
}

func describeBackup(h http.Header) {
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", `attachment; filename="vertigo.backup"`)
}

// extendDeadline replaces the server's WriteTimeout, which is meant for short answers.
func extendDeadline(w http.ResponseWriter, to time.Time) {
	_ = http.NewResponseController(w).SetWriteDeadline(to) // a writer that cannot has none to replace
}

// backupWriter sends the headers with the first bytes, so that an earlier failure is answered as one.
type backupWriter struct{ c *call }

func (b backupWriter) Write(data []byte) (int, error) {
	if !b.c.isStreaming {
		b.c.isStreaming = true
		describeBackup(b.c.w.Header())
	}
	extendDeadline(b.c.w, time.Now().Add(stallLimit))
	return b.c.w.Write(data)
}
