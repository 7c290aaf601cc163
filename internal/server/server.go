package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
	"github.com/wasmhooks/wasmhooks/internal/server/fair"
	"github.com/wasmhooks/wasmhooks/store"
)

// The limits of a server that sets none, and has no MemoryLimit.
const (
	DefaultMemory        config.Size = 2 << 30
	DefaultCache         config.Size = 8 << 30
	DefaultCompileMemory config.Size = 1 << 30
	DefaultCompileTime               = config.Duration(time.Minute)
)

const (
	minMemory config.Size = 256 << 20
	// eventTime bounds an event, with its waits for a processor, and changeTime any other request.
	eventTime  = 30 * time.Second
	changeTime = 2 * time.Minute
	headerTime = 10 * time.Second
	bodyTime   = time.Minute
	// maxEvents bounds the events in progress, beside one for each tenant.
	maxEvents = 2048
)

// Options configure a [Server]. Only Store is required.
type Options struct {
	// Store outlives the server.
	Store *store.Store
	// ConfigFile has the operator's own hooks, which run for every tenant. The default is
	// AGENT_CONFIG, or else the user's agent.toml if there is one.
	ConfigFile string
	// Environ has the operator's variables and secrets. The default is the process's.
	Environ []string
	// Model names the model for hooks that are granted one. The default is AGENT_MODEL, or else ConfigFile's.
	Model string

	// Processors is how many guests run at once. The default is GOMAXPROCS. Go polls the network
	// only while it has a spare thread, so the program should raise GOMAXPROCS above this.
	Processors int
	// Memory is the budget of the whole process, and Cache that of CacheDir.
	Memory, Cache config.Size
	// MemoryLimit, such as [MemoryLimit], is what the process and its compilers may use together. The
	// defaults of Memory and CompileMemory follow it, unless it is zero.
	MemoryLimit config.Size
	// CacheDir keeps compiled code. The default is "server" in the user's cache folder.
	CacheDir string
	// CompileTime and CompileMemory bound a child process that compiles, whose memory is outside the budget.
	CompileTime   config.Duration
	CompileMemory config.Size

	// Log defaults to [slog.Default]. The server masks secrets in what it sends there.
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
	memory    pools
	conns     *connections
	events    atomic.Int64 // in progress
	lastFault atomic.Int64
	draining  atomic.Bool
	// ballast is never touched, so it takes no memory. It makes garbage collections rare while the
	// heap is small. Each one stops every tenant until the running guests yield.
	ballast []byte

	operator atomic.Pointer[operatorPolicy]
	follower follower
	refusals refusalCounts

	// life ends at Close, which waits for the goroutines in jobs and the engines in open.
	life context.Context
	end  context.CancelFunc
	jobs sync.WaitGroup
	open sync.WaitGroup
}

// New loads the operator's hooks, and starts to follow the database.
func New(ctx context.Context, options Options) (*Server, error) {
	s, err := newServer(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := s.sync(ctx, 0); err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	if err := s.openSecrets(ctx); err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	s.every(refusalPeriod, "cannot write the audit trail", s.sumUpRefusals)
	s.every(pollEvery, "cannot follow the database", func(ctx context.Context) error { return s.sync(ctx, 0) })
	s.every(pollEvery, "", s.followOperator)
	s.every(time.Second, "cannot look for waiting events", s.wakeObservers)
	s.every(time.Second, "cannot report dropped events", s.metrics.outbox.reportDrops)
	s.every(time.Second, "cannot store usage", s.storeActivity)
	s.every(10*time.Second, "cannot erase a removed tenant", func(ctx context.Context) error {
		return s.store.EraseRemoved(ctx, erasureGrace)
	})
	return s, nil
}

// newServer loads the operator's hooks, and starts no background work.
func newServer(ctx context.Context, options Options) (*Server, error) {
	compilers := options.divideMemory()
	if err := options.complete(); err != nil {
		return nil, invalid(err)
	}
	memory := int64(options.Memory)
	compiler := &engine.Compiler{
		Timeout: time.Duration(options.CompileTime), Memory: int64(options.CompileMemory), LowPriority: true,
		Processes: compilers,
	}
	guests, err := app.NewRuntime(environ.Getenv(options.Environ), engine.RuntimeOptions{
		CacheDir: options.CacheDir, CacheBudget: int64(options.Cache), Compiler: compiler,
		// The rest is for the program itself, and for the log on its way to the database.
		MemoryBudget: memory - max(memory/10, 80<<20),
	})
	if err != nil {
		return nil, err
	}
	s := &Server{
		options: options, store: options.Store, directory: Directory{options.Store}, runtime: guests,
		cpu: fair.NewCPU(options.Processors), memory: newPools(memory, guests.Reserve),
		conns: newConnections(maxConnections(memory)), ballast: make([]byte, memory/32),
	}
	s.log = slog.New(maskedLog{options.Log.Handler(), s.masker})
	s.follower.init()
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	s.metrics = newMetrics(s)
	s.mux = s.newMux()
	// Without the cache, every module that is evicted would have to be compiled again.
	if guests.Caches() {
		err = s.loadOperator(ctx)
	} else {
		err = fmt.Errorf("the cache folder %s cannot be used: it holds machine code, "+
			"so it must be one that only this user can write to", options.CacheDir)
	}
	if err != nil {
		return nil, errors.Join(invalid(err), s.Close(ctx))
	}
	return s, nil
}

// erasureGrace is how long a replica may go on writing the records of a removed tenant.
const erasureGrace = 5 * time.Minute

// complete fills in the defaults, and checks the result.
func (o *Options) complete() error {
	o.Cache = cmp.Or(o.Cache, DefaultCache)
	o.CompileTime = cmp.Or(o.CompileTime, DefaultCompileTime)
	o.Processors = cmp.Or(o.Processors, runtime.GOMAXPROCS(0))
	o.Log = cmp.Or(o.Log, slog.Default())
	if o.Environ == nil {
		o.Environ = os.Environ()
	}
	getenv := environ.Getenv(o.Environ)
	o.ConfigFile = cmp.Or(o.ConfigFile, getenv("AGENT_CONFIG"))
	if home, err := dirs.Find(getenv); err == nil {
		o.CacheDir = cmp.Or(o.CacheDir, filepath.Join(home.Cache, "server"))
		userFile := filepath.Join(home.Config, config.FileName)
		if _, err := os.Lstat(userFile); err == nil {
			o.ConfigFile = cmp.Or(o.ConfigFile, userFile)
		}
	} else if o.CacheDir == "" {
		return fmt.Errorf("%w, or pass --cache-dir", err)
	}
	if o.Memory < minMemory {
		return fmt.Errorf("a memory budget of %s is too small: give at least %s", o.Memory, minMemory)
	}
	if err := checkWritable(o.CacheDir); err != nil {
		return fmt.Errorf("the server needs a cache folder that it can write to (%w): "+
			"set AGENT_HOME or --cache-dir", err)
	}
	var err error
	o.CacheDir, err = filepath.Abs(o.CacheDir)
	return err
}

func checkWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	probe, err := os.MkdirTemp(dir, "probe")
	if err != nil {
		return err
	}
	return os.Remove(probe)
}

// Database returns the server's database: the one named, or else AGENT_DATABASE, or else server.db
// in the user's data folder.
func Database(named string) (string, error) {
	if dsn := cmp.Or(named, os.Getenv("AGENT_DATABASE")); dsn != "" {
		return dsn, nil
	}
	home, err := dirs.Find(os.Getenv)
	if err != nil {
		return "", fmt.Errorf("%w, or pass --database", err)
	}
	return filepath.Join(home.Data, "server.db"), nil
}

// Memory returns the budget of the whole process.
func (s *Server) Memory() config.Size { return s.options.Memory }

func (s *Server) every(interval time.Duration, failure string, job func(context.Context) error) {
	s.jobs.Go(func() {
		for wait.Sleep(s.life, interval) {
			ctx, cancel := context.WithTimeout(s.life, eventTime)
			if err := job(ctx); err != nil && s.life.Err() == nil {
				s.logFault(failure, err)
			}
			cancel()
		}
	})
}

// Close gives observers [engine.ExitWait], and frees the hooks. What still waits stays in the outbox.
func (s *Server) Close(ctx context.Context) error {
	s.end()
	s.jobs.Wait()
	bounded, cancel := context.WithTimeout(ctx, engine.ExitWait)
	defer cancel()
	err := errors.Join(s.storeActivity(bounded), s.sumUpRefusals(bounded))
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
