//go:build linux

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// delivery sends events of 100 sessions to a webhook whose receiver takes 100 ms, in each order.
func (b *bench) delivery() {
	fmt.Println("delivery: 100 sessions, to a receiver that takes 100 ms")
	s := b.start()
	defer s.Kill()
	all, _ := deliveryRate(s, "all", 30)
	bySession, cpu := deliveryRate(s, "session", 2000)
	fmt.Printf("  order = \"all\"      %6.1f events/s\n", all)
	fmt.Printf("  order = \"session\"  %6.1f events/s, %.0f times as many; %s of processor time each\n",
		bySession, bySession/all, cpu.Round(time.Microsecond))
}

// deliveryRate fills the outbox while the receiver is down, so that the sender's speed does not count.
func deliveryRate(s *server, order string, events int) (rate float64, cpu time.Duration) {
	const sessions = 100
	var lock sync.Mutex
	var next [sessions]int
	var up atomic.Bool
	var start atomic.Pointer[time.Time]
	results := make(chan error, 2*events)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		start.CompareAndSwap(nil, new(time.Now()))
		body, _ := io.ReadAll(r.Body)
		n, err := strconv.Atoi(strings.TrimSpace(string(body)))
		time.Sleep(100 * time.Millisecond)
		lock.Lock()
		defer lock.Unlock()
		if err == nil && n/sessions != next[n%sessions] {
			err = fmt.Errorf("event %d came out of its session's order", n)
		}
		next[n%sessions]++
		results <- err
	}))
	defer receiver.Close()
	tenant := s.tenant(order, obj{"http": []string{receiver.URL}})
	check(tenant.Put(ctx, "webhook", "builtin:webhook", obj{
		"events": []string{"UserPromptSubmit"}, "order": order, "grant": obj{"http": []string{receiver.URL}},
		"config": obj{"template": "${prompt}", "content_type": "text/plain"},
	}).Expect(http.StatusOK))
	for n := range events {
		event := obj{
			"hook_event_name": "UserPromptSubmit", "session_id": fmt.Sprint(n % sessions), "prompt": fmt.Sprint(n),
		}
		check(tenant.Send(ctx, event).Expect(http.StatusOK))
	}
	const spent = "process_cpu_seconds_total"
	before := s.metric(spent)
	up.Store(true)
	for range events {
		select {
		case err := <-results:
			check(err)
		case <-time.After(time.Minute):
			panic("an event was not delivered")
		}
	}
	rate = float64(events) / time.Since(*start.Load()).Seconds()
	return rate, time.Duration((s.metric(spent) - before) / float64(events) * float64(time.Second))
}
