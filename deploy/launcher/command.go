package launcher

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/store"
)

// command is a parsed "run".
type command struct {
	name        string
	args        []string
	configFile  string
	inspectAt   string
	adminAt     string
	adminToken  adminToken
	dataDir     string
	stopTimeout time.Duration
	prepare     []func() (vertigo.Option, error)
}

type extraFlag struct {
	name, usage string
	option      func(value string) (vertigo.Option, error)
}

// Flag adds a flag to "run". If it is given, option turns its value into an option for the runtime,
// just before that is made. A word of usage in back quotes names the value.
func Flag(name, usage string, option func(value string) (vertigo.Option, error)) Option {
	return func(a *application) { a.flags = append(a.flags, extraFlag{name, usage, option}) }
}

// Cluster adds the flag -cluster, whose URL is given to connect. Write launcher.Cluster(cluster.Connect):
// that way only the programs that ask for it link NATS. The node becomes the runtime's, or is closed if the start fails.
func Cluster[T eventbus.Transport, O any](connect func(url string, opts ...O) (T, error), opts ...O) Option {
	return func(a *application) {
		join := func(url string) (vertigo.Option, error) {
			if err := a.closeNode(); err != nil { // if the flag is given twice, the last counts
				return nil, err
			}
			node, err := connect(url, opts...)
			if err != nil {
				return nil, err
			}
			a.node, _ = any(node).(io.Closer)
			return vertigo.WithCluster(node), nil
		}
		a.flags = append(a.flags, extraFlag{"cluster", "join the cluster on the NATS servers at this `URL`", join})
	}
}

// closeNode closes the node that -cluster has connected, if there is one. No runtime has it.
func (a *application) closeNode() error {
	node := a.node
	if node == nil {
		return nil
	}
	a.node = nil
	return node.Close()
}

// Data adds the flag -data, whose directory is given to open. The store becomes the runtime's, or is closed if the
// start fails. Write launcher.Data(disk.Open): that way only the programs that ask for it link Pebble.
func Data(open func(dir string) (store.Store, error)) Option {
	return func(a *application) { a.openStore = open }
}

func (a *application) flagSet(cmd *command) *flag.FlagSet {
	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("instances", "deploy `N` instances (default 1)",
		count(10_000_000, func(n int) { a.deployment = append(a.deployment, deploy.Instances(n)) }))
	flags.Func("loops", "run `N` event loops (default twice the processors)",
		count(65_536, func(n int) { a.runtime = append(a.runtime, vertigo.WithEventLoops(n)) }))
	flags.BoolFunc("worker", "run on the worker pool, where the verticle may block", func(value string) error {
		on, err := strconv.ParseBool(value)
		if on {
			a.deployment = append(a.deployment, deploy.Worker())
		}
		return err
	})
	flags.Func("config", "read the configuration from a .json, .yaml or .yml `FILE` of at most 1 MiB", func(path string) error {
		cmd.configFile = path
		if path == "" {
			return errors.New("the file's name is empty")
		}
		return nil
	})
	flags.Func("inspect", "serve the live page at this `ADDRESS`; \":8081\" is on loopback", address(&cmd.inspectAt))
	flags.Func("admin", "serve the admin API at this `ADDRESS`, to those who have the token in $"+tokenVariable, address(&cmd.adminAt))
	flags.DurationVar(&cmd.stopTimeout, "stop-timeout", 30*time.Second, "cancel what has not drained after this `DURATION`")
	if a.openStore != nil {
		flags.Func("data", "keep entities and shared data in the directory `DIR`, which is created if need be", func(dir string) error {
			cmd.dataDir = dir
			if dir == "" {
				return errors.New("the directory's name is empty")
			}
			return nil
		})
	}
	for _, extra := range a.flags {
		flags.Func(extra.name, extra.usage, func(value string) error {
			cmd.prepare = append(cmd.prepare, func() (vertigo.Option, error) { return extra.option(value) })
			return nil
		})
	}
	return flags
}

func address(into *string) func(string) error {
	return func(addr string) error {
		*into = addr
		_, _, err := net.SplitHostPort(addr)
		return err
	}
}

func count(most int, set func(int)) func(string) error {
	return func(value string) error {
		n, err := strconv.Atoi(value)
		if err != nil || n < 1 || n > most {
			return fmt.Errorf("it must be a whole number of at least 1 and at most %d", most)
		}
		set(n)
		return nil
	}
}

// parse returns nil for "list".
func (a *application) parse(args []string) (*command, error) {
	switch {
	case len(args) == 0:
		return nil, errors.New(`a command is needed: "run NAME" or "list"`)
	case slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]):
		return nil, flag.ErrHelp
	case args[0] == "list" && len(args) > 1:
		return nil, errors.New(`"list" takes no arguments`)
	case args[0] == "list":
		return nil, nil
	case args[0] != "run":
		return nil, fmt.Errorf(`there is no command %q, only "run NAME" and "list"`, args[0])
	}

	// Flags may come before the name and after it.
	cmd := &command{}
	flags := a.flagSet(cmd)
	if err := flags.Parse(args[1:]); err != nil {
		return nil, err
	}
	if flags.NArg() == 0 {
		return nil, fmt.Errorf(`"run" needs one of the names %q`, a.names())
	}
	cmd.name = flags.Arg(0)
	if err := flags.Parse(flags.Args()[1:]); err != nil {
		return nil, err
	}
	cmd.args = flags.Args()
	if _, known := a.verticles[cmd.name]; !known {
		return nil, fmt.Errorf("no verticle is named %q; the known names are %q", cmd.name, a.names())
	}
	if cmd.stopTimeout <= 0 {
		return nil, fmt.Errorf("-stop-timeout must be positive, not %v", cmd.stopTimeout)
	}
	if cmd.adminAt != "" {
		token, err := readAdminToken()
		if err != nil {
			return nil, err
		}
		cmd.adminToken = token
	}
	return cmd, nil
}

func (a *application) printUsage() {
	fmt.Fprintf(a.stdout, `Usage:
  %[1]s run NAME [flags] [--] [arguments]
  %[1]s list

"run" deploys a verticle and passes it the arguments. SIGINT or SIGTERM drains it; a second exits at once.

Names: %[2]s

Flags:
`, program(), strings.Join(a.names(), ", "))
	flags := a.flagSet(&command{})
	flags.SetOutput(a.stdout)
	flags.PrintDefaults()
	fmt.Fprintf(a.stdout, "\nExit codes: %d clean stop, %d failure after the start, %d wrong usage or configuration, "+
		"%d failed start, %d second signal.\n", ExitClean, ExitFailed, ExitUsage, ExitNotStarted, ExitForced)
}
