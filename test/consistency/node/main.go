// Command node is a process of the consistency test: a node, or a NATS server. It uses only the public API, and
// runs until its input ends.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/store/postgres"
	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/errands"
	"github.com/vertigo/vertigo/test/internal/cputime"
)

func main() {
	addr := flag.String("nats", "", "the NATS server's host:port")
	name := flag.String("name", "", "the node's name")
	database := flag.String("postgres", "", "the node's store, unless that is JetStream")
	notes := flag.String("notes", "", "the directory in which the nodes note what their handlers, workflows, feeds and watchers do")
	bare := flag.Bool("bare", false, "host the items without their index and their feed")
	dir := flag.String("serve", "", "be the NATS server, with this directory")
	route := flag.String("route", "", "the server's host:port for other servers, if there are any")
	routes := flag.String("routes", "", "those of all the servers, with commas between")
	flag.Parse()
	log.SetFlags(log.Lmicroseconds)
	var err error
	if *dir != "" {
		err = runServer(*dir, *addr, *route, strings.Split(*routes, ","))
	} else {
		err = noteFootprint(*name, *notes, func() (control.Usage, error) { return runNode(*name, *addr, *database, *notes, *bare) })
	}
	if err != nil {
		log.Fatal(err)
	}
}

func runServer(dir, addr, route string, routes []string) error {
	options := []embedded.Option{embedded.Listen(addr)}
	if route != "" {
		options = append(options, embedded.Cluster(route, routes...))
	}
	server, err := embedded.Start(dir, options...)
	if err != nil {
		return err
	}
	return serve(func(control.Call) control.Answer { return usedCPU() }, server.Close)
}

// runNode returns what the node held just before it closed.
func runNode(name, addr, database, notes string, bare bool) (held control.Usage, _ error) {
	diary, err := errands.OpenDiary(filepath.Join(notes, control.DiaryFile))
	if err != nil {
		return held, err
	}
	stock, err := openStockroom(name, notes, bare)
	if err != nil {
		return held, err
	}
	blocking, err := openBlockage(name, notes)
	if err != nil {
		return held, err
	}
	// Servers tell their clients of each other, which would give the node a way around its link.
	node, err := cluster.Connect("nats://"+addr, cluster.NATS(nats.IgnoreDiscoveredServers()))
	if err != nil {
		return held, err
	}
	options := []vertigo.Option{vertigo.WithCluster(node)}
	if database != "" {
		kept, err := postgres.Open(context.Background(), database)
		if err != nil {
			return held, err
		}
		options = append(options, vertigo.WithStore(kept))
	}
	rt, err := vertigo.New(options...)
	if err != nil {
		return held, err
	}
	log.Print("this is node ", node.ID())
	if err := blocking.deploy(rt.Context()); err != nil {
		return held, err
	}
	if _, err := deploy.Verticle(rt.Context(), func() *host { return &host{name, diary, stock} }, deploy.Instances(2)); err != nil {
		return held, err
	}
	err = serve(
		func(c control.Call) control.Answer { return perform(rt.Context(), diary, stock, c) },
		func() error {
			held = usage()
			beginClosing()
			return rt.Close(context.Background())
		},
	)
	return held, err
}

// serve answers each call on a goroutine of its own. When the input ends it closes, with calls still under way.
func serve(answer func(control.Call) control.Answer, closeAll func() error) error {
	var output sync.Mutex
	say := func(a control.Answer) {
		output.Lock()
		defer output.Unlock()
		if err := json.NewEncoder(os.Stdout).Encode(a); err != nil {
			log.Fatal(err)
		}
	}
	say(control.Answer{})
	var calls sync.WaitGroup
	defer calls.Wait()
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var c control.Call
		if err := input.Decode(&c); err != nil {
			return errors.Join(err, closeAll())
		}
		calls.Go(func() {
			a := answer(c)
			a.ID = c.ID
			say(a)
		})
	}
	return closeAll()
}

func perform(ctx context.Context, diary *errands.Diary, stock *stockroom, c control.Call) control.Answer {
	switch c.Action {
	case control.CPU:
		return usedCPU()
	case control.Add, control.Read, control.Get, control.Transfer, control.Note, control.Remind, control.Statement, control.ListStuck,
		control.Order, control.ReadBooks:
		return callEntity(ctx, c)
	case control.StartRun, control.SignalRun, control.CancelRun, control.RetryRun, control.AwaitRun, control.ReadRun, control.ListRuns:
		return callWorkflow(ctx, diary, c)
	case control.PutItem, control.DeleteItem, control.SpoilItem, control.GetItem, control.WatchItem, control.ListItems, control.ScanItems:
		return stock.call(ctx, c)
	case control.Block, control.Greet, control.BlockingAdd, control.BlockingRead:
		return callBlocking(ctx, c)
	case control.Lock:
		return holdLock(ctx, c)
	}
	return callSharedData(ctx, c)
}

func usedCPU() control.Answer {
	return control.Answer{Outcome: control.Done, Value: int64(cputime.Used())}
}

// failure is the answer for an error, which says for certain or not that the call has had no effect.
func failure(err error, certain bool) control.Answer {
	if certain {
		return control.Answer{Outcome: control.Failed, Error: err.Error()}
	}
	return control.Answer{Outcome: control.Unknown, Error: err.Error()}
}
