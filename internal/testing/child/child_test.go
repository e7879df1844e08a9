package child

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const roleVariable = "CHILD_TEST_ROLE"

// roles are what this binary does as a child.
var roles = map[string]func(){
	"echo": func() { testutil.Must(io.Copy(os.Stdout, os.Stdin)) },
	"deaf": func() {
		fmt.Println("ready")
		time.Sleep(2 * testutil.Patience)
	},
	"parent": func() {
		deaf := playing("deaf")
		deaf.Stdout = os.Stdout
		<-testutil.Must(deaf.Start()).Exited()
	},
	"polite": func() {
		interrupts := make(chan os.Signal, 1)
		signal.Notify(interrupts, os.Interrupt)
		fmt.Fprintln(os.Stderr, "ready")
		<-interrupts
		os.Exit(3)
	},
}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		role()
		return
	}
	goleak.VerifyTestMain(m)
}

func playing(role string) Command {
	return Command{Program: os.Args[0], Env: []string{roleVariable + "=" + role}}
}

func TestAChildReadsItsCommandsAndEndsWithItsInput(t *testing.T) {
	var log Log
	echo := playing("echo")
	echo.Stdout = &log
	p := echo.StartFor(t)
	said := func(text string) bool { return text == "[1,2]\n" }
	testutil.Says(t, log.Await(p, time.Millisecond, said), "have passed")
	testutil.OK(t, p.Tell([]int{1, 2}))
	testutil.OK(t, log.Await(p, testutil.Patience, said))
	testutil.OK(t, p.Stop(testutil.Patience))
	testutil.OK(t, log.Await(p, testutil.Patience, said))
	testutil.Says(t, log.Await(p, testutil.Patience, func(string) bool { return false }), "has ended")
}

func TestAFrozenChildEndsOnlyIfResumedOrKilled(t *testing.T) {
	if !CanFreeze() {
		t.Skip("this system cannot freeze a process")
	}
	frozen, resumed := playing("echo").StartFor(t), playing("echo").StartFor(t)
	testutil.OK(t, frozen.Freeze())
	testutil.OK(t, resumed.Freeze())
	testutil.OK(t, resumed.Resume())
	testutil.OK(t, resumed.Stop(testutil.Patience))
	testutil.Says(t, frozen.Stop(200*time.Millisecond), "had not exited")
}

func TestAChildThatIgnoresItsInputDiesWithItsParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ends such a child")
	}
	parent := playing("parent")
	parent.Stdout = Pipe
	p := parent.StartFor(t)
	output := bufio.NewReader(p.Output())
	testutil.Equal(t, testutil.Must(output.ReadString('\n')), "ready\n")
	p.Kill()
	ended := make(chan error, 1)
	go func() { ended <- testutil.Err(output.ReadByte()) }()
	testutil.Is(t, testutil.Receive(t, ended), io.EOF) // so the child, which shared the pipe, has gone too
}

func TestAChildGetsItsFarewellBeforeAKill(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent this signal")
	}
	polite := playing("polite")
	polite.Stderr = Pipe
	polite.Farewell = syscall.SIGINT
	p := polite.StartFor(t)
	testutil.Must(bufio.NewReader(p.Output()).ReadString('\n'))
	testutil.Says(t, p.Stop(0), "had not exited")
	testutil.Equal(t, p.ExitCode(), 3)
}

func TestAFailingTestGivesItsOutput(t *testing.T) {
	if os.Getenv(roleVariable) == "failing" {
		t.Fatal("as planned")
	}
	testutil.Equal(t, strings.Count(FailingTest(t, t.Name(), 2, roleVariable+"=failing"), "as planned"), 2)
}

func TestAMissingProgramOrAShortRunStartsNothing(t *testing.T) {
	want := os.ErrNotExist
	if testing.Short() {
		want = ErrShort
	}
	testutil.Is(t, testutil.Err(Start(Pipe, nil, "./missing.exe")), want)
}
