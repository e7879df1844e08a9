package proxy

import (
	"bytes"
	"context"

	"golang.org/x/time/rate"
)

// Cut holds all bytes, and the news of a close, in both directions. It is silent, as a partition is: neither end is
// told, and what was on its way arrives once the link is mended, even if its sender has died since.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// CutAt cuts the link as soon as one read from a client has mark in it, holds that too, and closes the channel.
func (p *Proxy) CutAt(mark string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mark, p.marked = []byte(mark), make(chan struct{})
	return p.marked
}

// Swallow loses all bytes, and the news of a close, in both directions. A direction of a connection that has lost
// anything carries no more bytes, even once the link is mended.
func (p *Proxy) Swallow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.up.losing = true
	p.down.losing = true
}

// Mute is Swallow for what comes from the server alone.
func (p *Proxy) Mute() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down.losing = true
}

// Mend undoes Cut, CutAt, Swallow and Mute.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mark = nil
	p.up.losing = false
	p.down.losing = false
	if !p.isWhole() {
		close(p.whole)
	}
}

// Reset closes each connection at both ends, and loses what it held.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reset()
	if !p.closed {
		p.current, p.reset = context.WithCancel(context.Background())
	}
}

// Limit sets the speed of each direction, over all connections. Zero lifts the limit.
func (p *Proxy) Limit(bytesPerSecond int) {
	limit := rate.Limit(bytesPerSecond)
	if bytesPerSecond == 0 {
		limit = rate.Inf
	}
	p.up.limiter.SetLimit(limit)
	p.down.limiter.SetLimit(limit)
}

// cut needs p.mu.
func (p *Proxy) cut() {
	if p.isWhole() {
		p.whole = make(chan struct{})
	}
}

// isWhole needs p.mu.
func (p *Proxy) isWhole() bool {
	select {
	case <-p.whole:
		return true
	default:
		return false
	}
}

func (p *Proxy) cutIfMarked(sent []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mark != nil && bytes.Contains(sent, p.mark) {
		p.mark = nil
		p.cut()
		close(p.marked)
	}
}

// awaitWhole waits while the link is cut, and reports whether ctx lasts.
func (p *Proxy) awaitWhole(ctx context.Context) bool {
	p.mu.Lock()
	whole := p.whole
	p.mu.Unlock()
	select {
	case <-whole:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (p *Proxy) isLosing(d *direction) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return d.losing
}
