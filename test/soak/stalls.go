package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/server"
)

// maxUnread is well above a write buffer and the kernel's buffers together.
const maxUnread = 64 << 20

// stall connects, says something, and then neither reads nor writes until it leaves.
func (r *round) stall(random *rand.Rand, addr, says string) {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_, err = io.WriteString(conn, says)
		time.Sleep(upTo(random, 700*time.Millisecond))
		err = errors.Join(err, conn.Close())
	}
	r.fault(unlessClosing(r.closing, err))
}

// dawdle is a client that stops in the middle of its header, or never reads its response.
func (r *round) dawdle(random *rand.Rand, _ *ticket) {
	r.stall(random, r.addr, []string{"GET /work HTTP/1.1\r\nHo", "GET /long HTTP/1.1\r\nHost: soak\r\n\r\n"}[random.IntN(2)])
}

func (r *round) uploadHalf(random *rand.Rand, _ *ticket) {
	r.stall(random, r.addr, "POST /upload HTTP/1.1\r\nHost: soak\r\nContent-Length: 8\r\n\r\nhalf")
}

func (r *round) neverRead(random *rand.Rand, _ *ticket) { r.stall(random, r.feedAddr, "") }

func (f front) upload(_ http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err == nil {
		f.counts.fault(errors.New("half an upload was read as a whole one"))
	}
	f.counts.events[uploadStalled].Add(1)
}

// startFeed serves TCP, and writes to each client for as long as it can.
func (r *round) startFeed(ctx *vertigo.Context) error {
	chunk := make([]byte, 64<<10)
	s, err := server.ListenTCP(ctx, "127.0.0.1:0", func(conn net.Conn) {
		for written := 0; written <= maxUnread; written += len(chunk) {
			if _, err := conn.Write(chunk); err != nil {
				r.events[writerStalled].Add(1)
				return
			}
		}
		r.fault(fmt.Errorf("over %d bytes were taken for a client that never reads", maxUnread))
	})
	if err == nil {
		r.feedAddr = s.Addr().String()
	}
	return err
}
