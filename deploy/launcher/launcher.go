// Package launcher gives an application a command line:
//
//	func main() {
//		launcher.Main(launcher.Verticles{
//			"shop": func() vertigo.Verticle { return &Shop{} },
//		})
//	}
//
// The program then understands "run NAME", "list" and "--help". It runs until the deployment ends or
// SIGINT or SIGTERM arrives, and then drains; a second signal makes it exit at once.
package launcher

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/internal/config"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/store"
)

// The exit codes.
const (
	// ExitClean follows a clean stop, "list" and "--help".
	ExitClean = 0
	// ExitFailed means that the verticle started, and then failed or did not stop cleanly.
	ExitFailed = 1
	// ExitUsage means that the command line or the configuration file is wrong.
	ExitUsage = 2
	// ExitNotStarted means that the start failed or was interrupted.
	ExitNotStarted = 3
	// ExitForced follows a second signal.
	ExitForced = 130
)

// Verticles are an application's constructors by name. All are registered, so one can deploy another with deploy.Named.
type Verticles map[string]func() vertigo.Verticle

// Option is a setting for Main or Run.
type Option func(*application)

type application struct {
	verticles      Verticles
	stdout, stderr io.Writer
	runtime        []vertigo.Option
	deployment     []deploy.Option
	flags          []extraFlag
	openStore      func(dir string) (store.Store, error)
	node           io.Closer // the latest that -cluster has connected
	atExit         []func(context.Context) error
}

// RuntimeOptions adds options for the runtime. The command line overrides them.
func RuntimeOptions(opts ...vertigo.Option) Option {
	return func(a *application) { a.runtime = append(a.runtime, opts...) }
}

// DeployOptions adds options for the deployment, such as its supervision. The command line overrides them.
func DeployOptions(opts ...deploy.Option) Option {
	return func(a *application) { a.deployment = append(a.deployment, opts...) }
}

// OnExit adds a clean-up, such as the Shutdown of a telemetry provider. Clean-ups run when "run" ends, after the
// runtime has closed, newest first. Each may block until its ctx ends, which is after -stop-timeout. An error or a panic
// makes a clean stop a failed one.
func OnExit(cleanUp func(ctx context.Context) error) Option {
	return func(a *application) { a.atExit = append(a.atExit, cleanUp) }
}

// Output sets where the launcher itself writes. The default is the process's standard output and error.
func Output(stdout, stderr io.Writer) Option {
	return func(a *application) { a.stdout, a.stderr = stdout, stderr }
}

// Main runs the process's command line, and exits.
func Main(verticles Verticles, opts ...Option) {
	ctx, drain := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		drain()
		<-signals
		os.Exit(ExitForced)
	}()
	os.Exit(Run(ctx, os.Args[1:], verticles, opts...))
}

// Run is Main for a given command line, without the program's name. The end of ctx stands for the first
// signal. It returns the exit code.
func Run(ctx context.Context, args []string, verticles Verticles, opts ...Option) int {
	a := &application{verticles: verticles, stdout: os.Stdout, stderr: os.Stderr}
	for _, opt := range opts {
		if opt == nil {
			return a.fail(ExitNotStarted, errors.New("launcher: an option is nil"))
		}
		opt(a)
	}
	cmd, err := a.parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		a.printUsage()
		return ExitClean
	case err != nil:
		return a.fail(ExitUsage, fmt.Errorf("%w\nRun %q for the usage", err, program()+" --help"))
	case cmd == nil:
		for _, name := range a.names() {
			fmt.Fprintln(a.stdout, name)
		}
		return ExitClean
	}
	return a.cleanUp(a.run(ctx, cmd), cmd.stopTimeout)
}

func (a *application) cleanUp(code int, timeout time.Duration) int {
	for _, cleanUp := range slices.Backward(a.atExit) {
		limit, cancel := context.WithTimeout(context.Background(), timeout) // each clean-up has its own, so that a slow one spoils no other
		var err error
		core.GuardHook(func() { err = cleanUp(limit) }, func(panicked error) { err = errors.Join(err, panicked) })
		cancel()
		if err != nil {
			code = a.fail(max(code, ExitFailed), err)
		}
	}
	return code
}

func program() string { return filepath.Base(os.Args[0]) }

func (a *application) names() []string { return slices.Sorted(maps.Keys(a.verticles)) }

func (a *application) fail(code int, err error) int {
	fmt.Fprintf(a.stderr, "%s: %v\n", program(), err)
	return code
}

func (a *application) run(ctx context.Context, cmd *command) int {
	file, err := a.configure(cmd.configFile)
	if err != nil {
		return a.fail(ExitUsage, err)
	}
	rt, err := a.newRuntime(cmd)
	if err != nil {
		return a.fail(ExitNotStarted, err)
	}
	starting := &(*core.Context)(rt.Context()).Runtime().Starting
	starting.Store(true)
	closeRuntime := func() error {
		limit, cancel := context.WithTimeout(context.Background(), cmd.stopTimeout)
		defer cancel()
		return rt.Close(limit)
	}
	if cmd.inspectAt != "" { // first, so that it shows a start that hangs
		addr, err := inspect.Listen(rt.Context(), cmd.inspectAt)
		if err != nil {
			return a.fail(ExitNotStarted, errors.Join(err, closeRuntime()))
		}
		fmt.Fprintf(a.stderr, "%s: the live page is at http://%v/\n", program(), addr)
	}
	if cmd.adminAt != "" {
		addr, err := listenAdmin(rt.Context(), cmd.adminAt, cmd.adminToken)
		if err != nil {
			return a.fail(ExitNotStarted, errors.Join(err, closeRuntime()))
		}
		fmt.Fprintf(a.stderr, "%s: the admin API is at http://%v/\n", program(), addr)
	}
	d, err := a.start(rt.Bind(ctx), cmd.name)
	if file != nil { // after a failed start too, which a misspelt key may have caused
		file.Started(rt.Context().Logger())
	}
	if errors.Is(err, storeclient.ErrNoStore) && a.openStore != nil {
		err = fmt.Errorf("%w\nGive the program a store with -data DIR", err)
	}
	if err != nil {
		return a.fail(exitCode(ExitNotStarted, err, file), errors.Join(err, closeRuntime()))
	}
	starting.Store(false)
	fmt.Fprintf(a.stderr, "%s: %s is running\n", program(), cmd.name)
	select {
	case <-d.Done():
	case <-ctx.Done():
		fmt.Fprintf(a.stderr, "%s: draining; a second signal exits at once\n", program())
	}
	deployments := deploy.From(rt.Context()).List()
	if !slices.Contains(deployments, d) {
		deployments = append(deployments, d)
	}
	err = closeRuntime()
	if file != nil {
		file.Ended(rt.Context().Logger())
	}
	if err := withCauses(err, deployments); err != nil {
		return a.fail(exitCode(ExitFailed, err, file), err)
	}
	return ExitClean
}

// exitCode returns usual, unless err comes of a wrong value in the configuration file, which may be nil.
// Only the verticle knows the types, so such a value is not found until it reads the file.
func exitCode(usual int, err error, file *config.File) int {
	if file != nil && file.Caused(err) {
		return ExitUsage
	}
	return usual
}

// newRuntime closes the store and the node that it has opened, unless it returns a runtime.
func (a *application) newRuntime(cmd *command) (rt *vertigo.Runtime, err error) {
	defer func() {
		if rt == nil {
			err = errors.Join(err, a.closeNode())
		}
	}()
	if cmd.dataDir != "" {
		var kept store.Store
		if kept, err = a.openStore(cmd.dataDir); err != nil {
			return nil, err
		}
		defer func() {
			if rt == nil && kept != nil {
				err = errors.Join(err, kept.Close())
			}
		}()
		a.runtime = append(a.runtime, vertigo.WithStore(kept))
	}
	for _, prepare := range cmd.prepare {
		opt, err := prepare()
		if err != nil {
			return nil, err
		}
		a.runtime = append(a.runtime, opt)
	}
	return vertigo.New(append(a.runtime, vertigo.WithArgs(cmd.args...))...)
}

// withCauses adds to the error of a close why each deployment failed, unless the error says so already.
func withCauses(closeErr error, deployments []*deploy.Deployment) error {
	errs := []error{closeErr}
	for _, d := range deployments {
		if cause := d.Err(); cause != nil && !errors.Is(closeErr, cause) {
			errs = append(errs, cause)
		}
	}
	return errors.Join(errs...)
}

// configure gives the deployment the file at path, if there is one, and tells the runtime where that came from.
func (a *application) configure(path string) (*config.File, error) {
	if path == "" {
		return nil, nil
	}
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	a.deployment = append(a.deployment, deploy.Config(file.JSON()))
	a.runtime = append(a.runtime, func(s *core.Settings) error {
		file.Register(s.Extensions)
		return nil
	})
	return file, nil
}

func (a *application) start(ctx context.Context, name string) (*deploy.Deployment, error) {
	for known, construct := range a.verticles {
		if err := deploy.From(ctx).Register(known, construct); err != nil {
			return nil, err
		}
	}
	return deploy.Named(ctx, name, a.deployment...)
}
