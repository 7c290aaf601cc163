// Package server runs the engine over HTTP for tenants who do not trust each other.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/server/fair"
	"github.com/wasmhooks/wasmhooks/store"
)

// The budgets of a server that sets none.
const (
	DefaultMemory = 2 << 30
	DefaultCache  = 8 << 30
)

const (
	minMemory = 256 << 20
	// eventTime bounds an event, with its waits for a turn, and changeTime any other request.
	eventTime  = 30 * time.Second
	changeTime = 2 * time.Minute
	headerTime = 10 * time.Second
	bodyTime   = time.Minute
	// maxEvents bounds the events in progress, beside one for each tenant.
	maxEvents = 2048
)

// Options configure a [Server]. It needs Store and CacheDir.
type Options struct {
	// Store outlives the server.
	Store *store.Store
	// ConfigFile has the operator's own hooks, which run for every tenant. It may be empty.
	ConfigFile string
	// Environ is where the operator's hooks and the model get their secrets. The default is the process's.
	Environ []string
	// Model names the model for hooks that are granted one. The default is AGENT_MODEL, or else ConfigFile's.
	Model string

	// Processors is how many guests run at once. The default is GOMAXPROCS. Go looks at the network
	// only while it has a thread to spare, so a program does well to raise GOMAXPROCS above this.
	Processors int
	// Memory is the budget of the whole process, and Cache that of CacheDir, in bytes.
	Memory, Cache int64
	// CacheDir keeps compiled code.
	CacheDir string
	// CompileTime and CompileMemory bound a child process that compiles, whose memory is outside the budget.
	CompileTime   time.Duration
	CompileMemory int64

	// Log defaults to [slog.Default].
	Log *slog.Logger
}

// Server is one replica. It is an [http.Handler].
type Server struct {
	options   Options
	store     *store.Store
	directory Directory
	runtime   *engine.Runtime
	log       *slog.Logger
	mux       *http.ServeMux
	metrics   *metrics

	cpu       *fair.CPU
	memory    *fair.Memory
	events    atomic.Int64 // in progress
	lastFault atomic.Int64
	draining  atomic.Bool
	// ballast is never touched, so it takes no memory. It makes collections rare while the heap is
	// small, and each one stops every tenant until the guests that are running yield.
	ballast []byte

	operator atomic.Pointer[operatorPolicy]
	follower follower

	// life ends at Close, which waits for the goroutines in jobs and the engines in open.
	life context.Context
	end  context.CancelFunc
	jobs sync.WaitGroup
	open sync.WaitGroup
}

// New loads the operator's hooks, and starts to follow the database.
func New(ctx context.Context, options Options) (_ *Server, err error) {
	if err := options.complete(); err != nil {
		return nil, invalid(err)
	}
	s := &Server{
		options: options, store: options.Store, directory: Directory{options.Store}, log: options.Log,
		cpu: fair.NewCPU(options.Processors),
	}
	s.ballast = make([]byte, options.Memory/32)
	s.follower.init()
	s.runtime, err = app.NewRuntime(environ.Getenv(options.Environ), engine.RuntimeOptions{
		CacheDir: options.CacheDir, CacheBudget: options.Cache,
		Compiler: &engine.Compiler{Timeout: options.CompileTime, Memory: options.CompileMemory, LowPriority: true},
		// The rest is for the program itself, and for the log on its way to the database.
		MemoryBudget: options.Memory - max(options.Memory/10, 80<<20),
	})
	if err != nil {
		return nil, err
	}
	if !s.runtime.Caches() {
		return nil, invalid(fmt.Errorf("the cache folder %s cannot be used: it holds machine code, so it must be one that only this user can write to", options.CacheDir))
	}
	s.memory = fair.NewMemory(options.Memory/5, s.runtime.Reserve)
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	s.metrics = newMetrics(s)
	s.mux = s.newMux()
	if err = invalid(s.loadOperator(ctx)); err == nil {
		err = s.sync(ctx, 0)
	}
	if err != nil {
		s.end()
		return nil, errors.Join(err, s.runtime.Close(ctx))
	}
	s.every(pollEvery, "cannot follow the database", func(ctx context.Context) error { return s.sync(ctx, 0) })
	s.every(pollEvery, "", s.followOperator)
	s.every(time.Second, "cannot look for waiting events", s.wakeObservers)
	s.every(time.Second, "cannot store usage", s.storeActivity)
	s.every(10*time.Second, "cannot erase a removed tenant", func(ctx context.Context) error { return s.store.EraseRemoved(ctx, erasureGrace) })
	return s, nil
}

// erasureGrace is how long a replica may go on writing the records of a removed tenant.
const erasureGrace = 5 * time.Minute

func (o *Options) complete() error {
	o.Memory, o.Cache, o.Log = cmp.Or(o.Memory, DefaultMemory), cmp.Or(o.Cache, DefaultCache), cmp.Or(o.Log, slog.Default())
	o.CompileTime, o.CompileMemory = cmp.Or(o.CompileTime, DefaultCompileTime), cmp.Or(o.CompileMemory, DefaultCompileMemory)
	o.Processors = cmp.Or(o.Processors, runtime.GOMAXPROCS(0))
	if o.Environ == nil {
		o.Environ = os.Environ()
	}
	switch {
	case o.Store == nil || o.CacheDir == "":
		return errors.New("a server needs a Store and a CacheDir")
	case o.Memory < minMemory:
		return fmt.Errorf("a memory budget of %s is too small: give at least %s", config.Size(o.Memory), config.Size(minMemory))
	}
	// Without the cache, every module that is evicted would have to be compiled again.
	err := os.MkdirAll(o.CacheDir, 0o700)
	if err == nil {
		var probe string
		if probe, err = os.MkdirTemp(o.CacheDir, "probe"); err == nil {
			err = os.Remove(probe)
		}
	}
	if err != nil {
		return fmt.Errorf("the server needs a cache folder that it can write to (%w): set AGENT_HOME or --cache-dir", err)
	}
	return nil
}

func (s *Server) every(interval time.Duration, failure string, job func(context.Context) error) {
	s.jobs.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-s.life.Done():
				return
			case <-ticker.C:
			}
			ctx, cancel := context.WithTimeout(s.life, eventTime)
			if err := job(ctx); err != nil && s.life.Err() == nil {
				s.logFault(failure, err)
			}
			cancel()
		}
	})
}

// Serve answers on listener until ctx ends. It then finishes the requests in progress.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	web := &http.Server{
		Handler: s, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug), MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: headerTime, ReadTimeout: bodyTime, WriteTimeout: bodyTime + changeTime, IdleTimeout: 2 * time.Minute,
	}
	stopped := make(chan error, 1)
	go func() { stopped <- web.Serve(listener) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	s.log.Info("draining", "events", s.events.Load())
	s.draining.Store(true)
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), eventTime+time.Second)
	defer cancel()
	if web.Shutdown(drain) != nil {
		return web.Close()
	}
	return nil
}

// Close gives observers [engine.ExitWait], and frees the hooks. What still waits stays in the outbox.
func (s *Server) Close(ctx context.Context) error {
	s.end()
	s.jobs.Wait()
	bounded, cancel := context.WithTimeout(ctx, engine.ExitWait)
	defer cancel()
	err := s.storeActivity(bounded)
	var flushing sync.WaitGroup
	var left atomic.Int64
	for _, t := range s.loadedTenants() {
		flushing.Go(func() {
			if p := t.policy.Load(); p != nil && p.Acquire() {
				waiting, _ := p.engine.Flush(bounded)
				left.Add(int64(waiting))
				p.Release()
			}
			t.unload()
		})
	}
	flushing.Wait()
	s.open.Wait()
	if left.Load() > 0 {
		s.log.Warn("observed events stay in the outbox", "events", left.Load())
	}
	return errors.Join(err, s.runtime.Close(ctx))
}
