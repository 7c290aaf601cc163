package fair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

var (
	// ErrFull refuses memory.
	ErrFull = errors.New("too much memory is held by calls in progress")
	// ErrTooLarge is the [ErrFull] that waiting cannot cure.
	ErrTooLarge = fmt.Errorf("%w: this one alone needs more than the server's budget allows", ErrFull)
)

const (
	// smallHold is the most that a tenant may hold in the spare quarter of a pool.
	smallHold = 16 << 20
	// maxWait leaves a request the time to finish once it has its memory.
	maxWait = 10 * time.Second
	// A waiting claim looks for claims to evict every evictEvery. It takes none younger than minAge, nor
	// a tenant's last one before minLastAge.
	evictEvery         = 250 * time.Millisecond
	minAge, minLastAge = time.Second, 3 * time.Second
	// briefHold is how long patient work may take, for its tenant's next to get the spare quarter.
	briefHold = 250 * time.Millisecond
	// halfLife is how soon a tenant's usage is forgotten.
	halfLife = 10 * time.Second
)

// MemoryOptions configure a [Memory].
type MemoryOptions struct {
	// Size bounds all claims together. A quarter of it is kept for tenants that hold little.
	Size int64
	// Least is what the smallest claim counts for, and so bounds their number.
	Least int64
	// Most bounds one claim. One that is over three quarters of Size waits until it has those to itself.
	Most int64
	// Patient is for work that nobody waits for. It waits for its first bytes without a limit, and
	// evicts nothing. Instead, the spare quarter is closed to tenants whose work is slow.
	Patient bool
	// Changed hears of the bytes that are granted, or given back.
	Changed func(bytes int64)
}

// Memory is a pool that bounds what work in progress holds. When it is full, claims wait, and the
// tenant that has lately held the least goes next.
type Memory struct {
	options MemoryOptions
	epoch   time.Time

	mu sync.Mutex
	// main and spare are the bytes held in the two parts of the pool.
	main, spare int64
	// holders is in the order in which they got their first bytes.
	holders, waiting []*Claim
	// now is the time since epoch, read once for each change.
	now     time.Duration
	evicted int64
}

// NewMemory returns an empty pool.
func NewMemory(options MemoryOptions) *Memory { return &Memory{options: options, epoch: time.Now()} }

// MemoryStats has the bytes that are held and the claims that wait now, and those evicted so far.
type MemoryStats struct{ Held, Waiting, Evicted int64 }

// Stats returns the pool's figures.
func (m *Memory) Stats() MemoryStats {
	m.mu.Lock()
	defer m.mu.Unlock()
	return MemoryStats{m.main + m.spare, int64(len(m.waiting)), m.evicted}
}

// Account is one tenant's part of a [Memory]. The pool's lock guards it.
type Account struct {
	pool *Memory
	// main is the part of held that is in the main part of the pool.
	held, main int64
	// usage is main times the seconds for which anybody waited. It was last halved in the halfLife
	// numbered period.
	usage  float64
	period int
	// lostAll is set when its last claim is evicted, and cleared when one runs to its end.
	lostAll bool
	// slow says that its last claim was a patient one, and lasted over briefHold.
	slow bool
	// missed is what a claim waited for when it was refused to end a deadlock. The next one starts with
	// that, so the same tenant does not lose every time.
	missed int64
}

// NewAccount adds a tenant. An account that holds nothing needs no closing.
func (m *Memory) NewAccount() *Account { return &Account{pool: m} }

// Claim is the memory of one piece of work, which uses it from one goroutine.
type Claim struct {
	account *Account
	cancel  context.CancelCauseFunc

	// The pool's lock guards the rest, but the claim's own goroutine may read held unless it waits.
	held, wanted     int64
	since            time.Duration
	inSpare, evicted bool
	// answer gets the end of a wait.
	answer chan error
}

// Claim starts a claim that holds nothing. The context ends with the cause [ErrFull] if the claim is
// evicted, and its work should then stop.
func (a *Account) Claim(ctx context.Context) (context.Context, *Claim) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &Claim{account: a, cancel: cancel}
}

// Held returns the bytes that the claim holds.
func (c *Claim) Held() int64 { return c.held }

// Most returns the bytes beyond which the claim cannot grow.
func (c *Claim) Most() int64 { return c.account.pool.options.Most }

// TryHold grows the claim to so many bytes, if that needs no wait.
func (c *Claim) TryHold(bytes int64) bool {
	m, before := c.account.pool, c.held
	if bytes <= before || bytes > m.options.Most {
		return bytes <= before
	}
	m.mu.Lock()
	m.readClock()
	c.wanted = max(c.wanted, bytes, m.options.Least)
	if before == 0 {
		c.wanted, c.account.missed = max(c.wanted, c.account.missed), 0
	}
	granted := !c.evicted && (m.takeSpare(c) || len(m.waiting) == 0 && m.takeMain(c))
	m.mu.Unlock()
	if granted {
		m.options.Changed(c.held - before)
	}
	return granted
}

// Hold grows the claim to so many bytes, and waits for them if it must. The error is that of ctx, or
// else an [ErrFull].
func (c *Claim) Hold(ctx context.Context, bytes int64) error {
	m, before := c.account.pool, c.held
	if c.TryHold(bytes) {
		return nil
	} else if bytes > m.options.Most {
		return ErrTooLarge
	}
	c.answer = make(chan error, 1)
	m.change(func() {
		m.waiting = append(m.waiting, c)
		if c.evicted {
			m.answer(c, ErrFull)
		}
	})
	var giveUp, tick <-chan time.Time
	if !m.options.Patient || before > 0 {
		giveUp = time.After(maxWait)
	}
	if !m.options.Patient {
		tick = time.Tick(evictEvery)
	}
	for ended := ctx.Done(); ; {
		select {
		case err := <-c.answer:
			m.options.Changed(c.held - before)
			return err
		case <-tick:
			m.change(func() { m.evictFor(c) })
		case <-giveUp:
			m.change(func() { m.answer(c, ErrFull) })
		case <-ended:
			ended = nil
			m.change(func() { m.answer(c, context.Cause(ctx)) })
		}
	}
}

// Close gives the memory back, and ends the claim's context.
func (c *Claim) Close() {
	c.cancel(nil)
	m, held := c.account.pool, c.held
	if held == 0 {
		return
	}
	m.change(func() {
		m.place(c, 0, false)
		m.holders = remove(m.holders, c)
		c.account.lostAll = c.account.lostAll && c.evicted
		c.account.slow = m.options.Patient && m.now-c.since > briefHold
	})
	m.options.Changed(-held)
}

func remove(claims []*Claim, c *Claim) []*Claim {
	return slices.DeleteFunc(claims, func(other *Claim) bool { return other == c })
}

// change runs edit under the lock, and then grants all that can be.
func (m *Memory) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readClock()
	edit()
	for len(m.waiting) > 0 {
		next := slices.MinFunc(m.waiting, inLine)
		if !m.takeSpare(next) && !m.takeMain(next) {
			break
		}
		m.answer(next, nil)
	}
	for i := 0; i < len(m.waiting); {
		if c := m.waiting[i]; m.takeSpare(c) {
			m.answer(c, nil)
		} else {
			i++
		}
	}
	m.breakDeadlock()
}

// inLine puts those that hold some of the main part first, by age, and then the tenant that will have
// had the least in a second.
func inLine(a, b *Claim) int {
	switch {
	case a.inMain() && b.inMain():
		return cmp.Compare(a.since, b.since)
	case a.inMain():
		return -1
	case b.inMain():
		return 1
	}
	return cmp.Compare(a.account.usage+float64(a.account.main), b.account.usage+float64(b.account.main))
}

func (c *Claim) inMain() bool { return c.held > 0 && !c.inSpare }

// readClock also adds the time since the last change to the usage of all that hold memory.
func (m *Memory) readClock() {
	before := m.now
	m.now = time.Since(m.epoch)
	if len(m.waiting) == 0 {
		return
	}
	for _, c := range m.waiting {
		c.account.decay()
	}
	for _, c := range m.holders {
		if c.inMain() {
			c.account.decay()
			c.account.usage += float64(c.held) * (m.now - before).Seconds()
		}
	}
}

func (a *Account) decay() {
	if period := int(a.pool.now / halfLife); period != a.period {
		a.usage, a.period = math.Ldexp(a.usage, a.period-period), period
	}
}

// answer ends the wait of c, unless that has ended.
func (m *Memory) answer(c *Claim, err error) {
	if slices.Contains(m.waiting, c) {
		m.waiting = remove(m.waiting, c)
		c.answer <- err
	}
}

// others returns what all claims but c hold in each part of the pool.
func (m *Memory) others(c *Claim) (main, spare int64) {
	if c.inSpare {
		return m.main, m.spare - c.held
	}
	return m.main - c.held, m.spare
}

func (m *Memory) takeSpare(c *Claim) bool {
	_, spare := m.others(c)
	fits := c.account.held-c.held+c.wanted <= smallHold && spare+c.wanted <= m.options.Size/4
	fits = fits && (c.inSpare || !c.account.slow)
	if fits {
		m.place(c, c.wanted, true)
	}
	return fits
}

func (m *Memory) takeMain(c *Claim) bool {
	main, _ := m.others(c)
	fits := m.fitsBeside(c, main)
	if fits {
		m.place(c, c.wanted, false)
	}
	return fits
}

func (m *Memory) fitsBeside(c *Claim, main int64) bool {
	return main == 0 || main+c.wanted <= m.options.Size/4*3
}

// place has c hold so many bytes, all in one part of the pool.
func (m *Memory) place(c *Claim, bytes int64, inSpare bool) {
	if c.held == 0 {
		m.holders = append(m.holders, c)
		c.since = m.now
	}
	if c.inMain() {
		c.account.main -= c.held
	}
	m.main, m.spare = m.others(c)
	if inSpare {
		m.spare += bytes
	} else {
		m.main += bytes
		c.account.main += bytes
	}
	c.account.held += bytes - c.held
	c.held, c.inSpare = bytes, inSpare
}

// breakDeadlock refuses the last in line if all that hold the main part wait for more.
func (m *Memory) breakDeadlock() {
	var stuck int64
	var last *Claim
	for _, c := range m.waiting {
		if c.inMain() {
			stuck += c.held
			if last == nil || inLine(c, last) >= 0 {
				last = c
			}
		}
	}
	if last != nil && stuck == m.main {
		last.account.missed = last.wanted
		m.evict(last)
	}
}

// evictFor makes room for c at the cost of tenants that have held far more, such as with slow bodies or
// sleeping guests. Their youngest claims go first. A tenant that has lost all its own work evicts
// nothing, so some work always finishes.
func (m *Memory) evictFor(c *Claim) {
	if len(m.waiting) == 0 || slices.MinFunc(m.waiting, inLine) != c || c.account.lostAll {
		return
	}
	staying, _ := m.others(c)
	claims := map[*Account]int{}
	for _, holder := range m.holders {
		if !holder.evicted {
			claims[holder.account]++
		} else if !holder.inSpare {
			staying -= holder.held
		}
	}
	farMore := 4*c.account.usage + 2*float64(c.wanted)
	for _, victim := range slices.Backward(m.holders) {
		if m.fitsBeside(c, staying) {
			return
		}
		owner, age := victim.account, m.now-victim.since
		oldEnough := age >= minLastAge || age >= minAge && claims[owner] > 1
		if owner.usage > farMore && oldEnough && !victim.evicted && !victim.inSpare {
			m.evict(victim)
			staying -= victim.held
			claims[owner]--
			owner.lostAll = owner.lostAll || claims[owner] == 0
		}
	}
}

func (m *Memory) evict(c *Claim) {
	c.evicted = true
	m.evicted++
	m.answer(c, ErrFull)
	c.cancel(ErrFull)
}
