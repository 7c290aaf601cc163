package goal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal/internal/baseline"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// How much the agent is told of the protected files that have changed.
const (
	maxNamedFiles     = 20
	originalDiffBytes = 4 << 10
)

// Baseline says where a goal keeps the state of its project's files.
type Baseline struct {
	// Tree and Protection are names in an [Archive]. Without one, the protection is Inline.
	Tree       string `json:"tree,omitempty"`
	Protection string `json:"protection,omitempty"`
	Inline     []byte `json:"inline,omitempty"`
	// NoTree says why the goal cannot tell which files have changed.
	NoTree string `json:"no_tree,omitempty"`
	// Gates and Globs count those of the goal's that the protection covers.
	Gates int `json:"gates,omitempty"`
	Globs int `json:"globs,omitempty"`
	// Programs are the first of the gates' own files.
	Programs []string `json:"programs,omitempty"`
}

// names lists what the baseline has in an [Archive].
func (b *Baseline) names() []string {
	if b == nil {
		return nil
	}
	return slices.DeleteFunc([]string{b.Tree, b.Protection}, func(name string) bool { return name == "" })
}

// Accept takes the protected files under Globs as they are now, for a change that a person made or
// agrees with.
type Accept struct{ Globs []string }

func (in Accept) apply(m *machine) error {
	if err := m.needOpen(); err != nil {
		return err
	}
	if err := checkGlobs(in.Globs); err != nil {
		return err
	}
	if len(in.Globs) == 0 {
		return invalid("name the files to accept")
	}
	news := "The user accepted the changes to " + clip.Brief(strings.Join(in.Globs, ", "), recordTextBytes) + "."
	if m.LastVerdict == ProtectedChanged {
		m.LastReason = news
	} else {
		m.News = news
	}
	m.progress(progressAmended, news)
	return nil
}

func (d *Driver) place(g *Goal) baseline.Place {
	place := baseline.Place{Dir: project.Resolve("", g.Dir), Secret: d.Secret}
	if place.Secret == nil {
		place.Secret = func(string) bool { return false }
	}
	for _, dir := range d.Unwatched {
		place.Unwatched = append(place.Unwatched, project.Resolve("", dir))
	}
	return place
}

// rebasing brings a goal's baseline up to date in one call of [Driver.Apply]. It keeps its work for
// when that has to try again.
type rebasing struct {
	*Driver
	accept []string

	// from names the state for which made was made.
	from            string
	made            *Baseline
	notes, accepted []string
	// written lists what was put in the archive.
	written []string
}

// update gives after the baseline that its gates and globs need.
func (r *rebasing) update(ctx context.Context, before, after *Goal) (err error) {
	if !after.Status.Open() {
		if after.Baseline != nil {
			after.Baseline = &Baseline{Programs: after.Baseline.Programs}
		}
		return nil
	}
	old := cmp.Or(after.Baseline, &Baseline{})
	covered := after.Baseline != nil && old.Gates == len(after.Gates) && old.Globs == len(after.Protect)
	// A goal of the first release gets its baseline when it is taken up.
	unchanged := after.Status == Paused && after.conditions() == before.conditions()
	if r.accept == nil && (covered || unchanged) {
		return nil
	}
	if from := fmt.Sprint(after.ID, old.Protection, len(after.Gates), len(after.Protect)); from != r.from {
		r.from = from
		r.made, err = r.make(ctx, after, *old)
	}
	after.Baseline, after.Changes.Files = r.made, slices.Clone(after.Changes.Files)
	for i, file := range after.Changes.Files {
		after.Changes.Files[i].Protected = file.Protected && !slices.Contains(r.accepted, file.Path)
	}
	return err
}

func (r *rebasing) make(ctx context.Context, g *Goal, b Baseline) (*Baseline, error) {
	protection, err := r.readProtection(ctx, g)
	if err != nil {
		return nil, err
	}
	env := os.Environ
	if r.Environ != nil {
		env = r.Environ
	}
	unprotected := slices.DeleteFunc(slices.Clone(g.Changes.Files), func(f abi.FileChange) bool {
		return f.Protected || protection.Has(f.Path)
	})
	r.notes, err = protection.Add(ctx, g.Gates[b.Gates:], g.Protect[b.Globs:], environ.Getenv(env())("PATH"))
	for _, file := range unprotected {
		if protection.Has(file.Path) {
			r.notes = append(r.notes, showPath(file.Path)+
				" has changed since the goal was set, and is protected as it is now")
		}
	}
	if err == nil && r.accept != nil {
		var reported []string
		for _, file := range g.Changes.Files {
			if file.Protected {
				reported = append(reported, file.Path)
			}
		}
		r.accepted, err = protection.Accept(ctx, r.accept, reported)
	}
	if err != nil {
		return nil, err
	}
	programs := protection.Programs()
	b.Gates, b.Globs, b.Programs = len(g.Gates), len(g.Protect), programs[:min(len(programs), maxNamedFiles)]
	if !protection.Empty() {
		b.Protection, b.Inline, err = r.keep(ctx, protection)
	}
	if _, archives := r.Store.(Archive); err != nil || g.Baseline != nil || !archives || g.Dir == "" {
		return &b, err
	}
	tree, err := baseline.TakeTree(ctx, r.place(g))
	if err != nil {
		b.NoTree = err.Error()
		r.notes = append(r.notes, "the judge will not see which files change: "+b.NoTree)
		return &b, ctx.Err()
	}
	b.Tree, _, err = r.keep(ctx, tree)
	return &b, err
}

// keep puts a snapshot in the archive, or else returns it.
func (r *rebasing) keep(ctx context.Context, snapshot any) (name string, inline []byte, err error) {
	name = uuid.NewString()
	data, err := baseline.Encode(snapshot)
	archive, ok := r.Store.(Archive)
	if err != nil || !ok {
		return name, data, err
	}
	r.written = append(r.written, name)
	return name, nil, archive.SaveGoalFiles(ctx, r.Conversation, name, data)
}

// tidy deletes what the stored goal, now, has no use for. What it fails to delete goes with the
// conversation.
func (r *rebasing) tidy(ctx context.Context, before, now *Baseline) {
	archive, ok := r.Store.(Archive)
	for _, name := range slices.Concat(before.names(), r.written) {
		if ok && !slices.Contains(now.names(), name) {
			_ = archive.DeleteGoalFiles(context.WithoutCancel(ctx), r.Conversation, name)
		}
	}
}

func (d *Driver) readSnapshot(ctx context.Context, name string, data []byte, into any) (err error) {
	if archive, ok := d.Store.(Archive); ok && data == nil {
		data, err = archive.GoalFiles(ctx, d.Conversation, name)
	}
	switch {
	case err != nil:
		return err
	case data == nil || baseline.Decode(data, into) != nil:
		return errors.New("the goal's record of the project's files is missing or damaged: set the goal again")
	}
	return nil
}

func (d *Driver) readProtection(ctx context.Context, g *Goal) (p *baseline.Protection, err error) {
	p = new(baseline.Protection)
	if g.Baseline != nil && g.Baseline.Protection != "" {
		err = d.readSnapshot(ctx, g.Baseline.Protection, g.Baseline.Inline, p)
	}
	p.Place = d.place(g)
	return p, err
}

// checkProtected looks at the protected files. It belongs to the goroutine that runs turns.
func (d *Driver) checkProtected(ctx context.Context, g *Goal, earlier *baseline.Check) (*baseline.Check, error) {
	if g.Baseline == nil || g.Baseline.Protection == "" {
		return &baseline.Check{}, nil
	}
	if d.files.protectionName != g.Baseline.Protection {
		protection, err := d.readProtection(ctx, g)
		if err != nil {
			return nil, err
		}
		d.files.protection, d.files.protectionName = protection, g.Baseline.Protection
	}
	return d.files.protection.Check(ctx, earlier)
}

// protectedVerdict returns none if the protected files are as they must be.
func protectedVerdict(check *baseline.Check, err error) Judgment {
	switch {
	case err != nil:
		reason := "the protected files could not be checked: " + err.Error()
		return Judgment{Verdict: Unjudged, Fault: JudgeFailure, Reason: reason}
	case len(check.Changes) == 0:
		return Judgment{}
	}
	return Judgment{Verdict: ProtectedChanged, Reason: "Protected files have changed: " + listChanges(check.Changes) +
		". Put them back as they were when the goal was set, and meet the goal without changing them."}
}

// blameGates explains a change that came while the gates ran, which the agent may be unable to prevent.
func (d *Driver) blameGates(ctx context.Context, j Judgment, check *baseline.Check) Judgment {
	if j.Verdict != ProtectedChanged {
		return j
	}
	const remedy = "agent goal accept FILE lets them write a file as long as it stays the same, " +
		"and agent goal add --protect '!FILE' lets it change"
	d.warn(ctx, listChanges(check.Changes)+". If the gates are meant to do that, "+remedy)
	j.Reason += " This happened while the gates ran. If the gates are meant to do it, only the user can allow that: " +
		remedy + "."
	return j
}

func listChanges(changes []baseline.Change) string {
	var items []string
	for _, c := range changes[:min(len(changes), maxNamedFiles)] {
		items = append(items, showPath(c.Path)+" "+c.How)
	}
	if more := len(changes) - len(items); more > 0 {
		items = append(items, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(items, "; ")
}

// warnOfChanges tells whoever resumes a goal that a change, which may be their own, will be undone.
func (d *Driver) warnOfChanges(ctx context.Context, g *Goal) {
	// Any failure here comes again after the turn, and is reported then.
	protection, err := d.readProtection(ctx, g)
	if err != nil {
		return
	}
	if check, err := protection.Check(ctx, nil); err == nil && len(check.Changes) > 0 {
		d.warn(ctx, "the agent will be told to put back protected files: "+listChanges(check.Changes)+
			" (to keep a change, run agent goal accept FILE)")
	}
}

// howToPutBack shows the agent the originals of the protected files that differ now. It may have
// only an editor, or only a shell, so it gets both a diff and a copy.
func (d *Driver) howToPutBack(ctx context.Context, g *Goal) string {
	d.files.removeCopies()
	if g.LastVerdict != ProtectedChanged {
		return ""
	}
	check, err := d.checkProtected(ctx, g, nil)
	if err != nil {
		return ""
	}
	masker, diffRoom := d.masker(ctx), 4*originalDiffBytes
	var parts []string
	for _, c := range check.Changes[:min(len(check.Changes), maxNamedFiles)] {
		part := showPath(c.Path) + " " + c.How + "."
		content, mode, kept := c.Original()
		switch {
		case c.Change == baseline.Added:
			parts = append(parts, part+" Remove it.")
			continue
		case !kept || masker.Held(string(content)) != string(content):
			part += " There is no copy for you: restore it from version control, or say that you cannot."
		case !c.IsScript():
			part += d.files.offerCopy(c.Path, content, mode)
		}
		if diff := c.Compare(ctx); diff != "" && diffRoom > 0 {
			diff = clip.Start(masker.Text(diff), originalDiffBytes)
			part += " The lines marked - are the original's:\n" + diff
			diffRoom -= len(diff)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "\n\n")
}

// knownFiles is what a driver has read of its goal's baseline.
type knownFiles struct {
	treeName, protectionName string
	tree                     *baseline.Tree
	protection               *baseline.Protection
	// changedAt holds the files that differed at the last look.
	changedAt map[string]time.Time
	// copies are the temporary files that the agent was offered.
	copies []string
}

// offerCopy returns a sentence with the command that restores a file, or "" if no copy can be made.
func (k *knownFiles) offerCopy(name string, content []byte, mode os.FileMode) string {
	file, err := os.CreateTemp("", "goal-original-")
	if err != nil {
		return ""
	}
	k.copies = append(k.copies, file.Name())
	_, err = file.Write(content)
	if !path.IsAbs(name) {
		name = "./" + name
	}
	command, quoteErr := shell.Join("install", "-m", fmt.Sprintf("%03o", mode.Perm()), file.Name(), name)
	if errors.Join(err, file.Close(), quoteErr) != nil {
		return ""
	}
	return " This restores it: `" + command + "`."
}

func (k *knownFiles) removeCopies() {
	for _, name := range k.copies {
		_ = os.Remove(name) // the agent may have moved it
	}
	k.copies = nil
}
