package server_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type signalWriter chan struct{}

func (w signalWriter) Write(line []byte) (int, error) {
	select {
	case w <- struct{}{}:
	default:
	}
	return len(line), nil
}

func TestAcceptRecoversFromRunningOutOfDescriptors(t *testing.T) {
	logged := make(signalWriter, 1)
	r := testutil.New(t, vertigo.WithLogger(slog.New(slog.NewTextHandler(logged, nil))))
	defer func() { testutil.Is(t, r.Close(context.Background()), nil) }()
	s := serveTCP(r, func(c net.Conn) { fmt.Fprint(c, "served") })
	client := testutil.Must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	conn := os.NewFile(uintptr(client), "client")
	defer func() { _ = conn.Close() }()

	var usual syscall.Rlimit
	testutil.OK(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	testutil.OK(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 0, Max: usual.Max}))
	port := testutil.Must(net.ResolveTCPAddr("tcp", s.addr)).Port
	err := syscall.Connect(client, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	if err == nil {
		<-logged
	}
	testutil.OK(t, errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)))
	testutil.Equal(t, rest(t, conn), "served")
}
