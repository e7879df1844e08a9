package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

var errPlanned = errors.New("a planned failure")

// subscriber consumes the topic for its index. If it fails, the last instance's Start does.
type subscriber struct {
	topic func(int) eventbus.Topic[*ball]
	fails bool
}

func (s subscriber) construct() subscriber { return s }

func (s subscriber) Start(ctx *vertigo.Context) error {
	index, count := ctx.Instance()
	if _, err := s.topic(index).Consume(ctx, ignore); err != nil || !s.fails || index < count-1 {
		return err
	}
	return errPlanned
}

// replacement says what the instances of each generation consume, and those of another deployment, if there is one.
type replacement struct {
	old, next, beside func(int) eventbus.Topic[*ball]
	fails             bool
}

func (r replacement) cost(ctx *vertigo.Context, n int) (float64, error) {
	d, err := deploy.Verticle(ctx, subscriber{topic: r.old}.construct, deploy.Instances(n))
	if err == nil && r.beside != nil {
		_, err = deploy.Verticle(ctx, subscriber{topic: r.beside}.construct, deploy.Instances(n))
	}
	if err != nil {
		return 0, err
	}
	return milliseconds(func() error {
		err := deploy.Replace(ctx, d, subscriber{r.next, r.fails}.construct)
		if r.fails {
			return expectPlanned(err, 1)
		}
		return err
	})
}

// level is a verticle with a line of descendants below it.
type level struct {
	below    int
	consumes bool
	stopErr  error
}

func (l level) construct() level { return l }

func (l level) Start(ctx *vertigo.Context) (err error) {
	if l.consumes {
		_, err = forth.Consume(ctx, ignore)
	}
	l.below--
	if err == nil && l.below >= 0 {
		_, err = deploy.Verticle(ctx, l.construct)
	}
	return err
}

func (l level) Stop(context.Context) error { return l.stopErr }

// cost is that of deploying and undeploying n levels.
func (l level) cost(ctx *vertigo.Context, n int) (float64, error) {
	l.below = n - 1
	return milliseconds(func() error {
		d, err := deploy.Verticle(ctx, l.construct)
		if err != nil {
			return err
		}
		err = d.Undeploy(ctx)
		if l.stopErr != nil {
			return expectPlanned(err, n)
		}
		return err
	})
}

func replaceLevels(ctx *vertigo.Context, n int) (float64, error) {
	top := level{below: n - 1, consumes: true}
	d, err := deploy.Verticle(ctx, top.construct)
	if err != nil {
		return 0, err
	}
	return milliseconds(func() error { return deploy.Replace(ctx, d, top.construct) })
}

func failToStop(ctx *vertigo.Context, n int) (float64, error) {
	d, err := deploy.Verticle(ctx, level{stopErr: errPlanned}.construct, deploy.Instances(n))
	if err != nil {
		return 0, err
	}
	return milliseconds(func() error { return expectPlanned(d.Undeploy(ctx), n) })
}

// expectPlanned reads the text of err, which is part of its cost, and checks that it has n planned failures.
func expectPlanned(err error, n int) error {
	text := fmt.Sprint(err)
	if got := strings.Count(text, errPlanned.Error()); got != n {
		return fmt.Errorf("%d failures of %d were reported: %.200s", got, n, text)
	}
	return nil
}
