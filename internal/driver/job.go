package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/es/canonical"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/protocol"
	"github.com/createonce/createonce/internal/store"
)

// Job is one call on its way to a result. Its maker fills in the exported fields.
type Job struct {
	protocol.Request
	Options
	Pipeline string
	Extra    string // as in es.Write
	// Change gives an Update its body, or nil to write nothing. It runs on the goroutine that awaits the job.
	Change func(*protocol.Sighting) ([]byte, error)
	Tag    any

	Body  []byte // it may be read once the job is done
	Patch []byte // the body of an engine's update, without its upsert
	// These are as in Relayed.
	Original             string
	IsResolved, IsSingle bool

	state atomic.Uint32

	// What the session learns before it starts the job; see prepare.go.
	space                      string
	docAsUpsert                bool
	patchesAlone, upsertsAlone bool  // by the single Update API
	unprepared                 error // why it cannot start

	// alias is set if its name is an alias whose write index has pipelines, as of the last look-up.
	alias *pipeline.Alias

	// These are guarded by the driver's mutex.
	session    *Session
	number     uint64 // in the order of starting
	weight     int64
	submitted  protocol.Instant
	dueAt      protocol.Instant // while it is in the timer heap
	nextOfID   *Job             // in the session
	nextChange *Job             // in the driver
	isChanging bool             // it is in the driver's line for its ID
	superseded []*Job           // the earlier jobs that it is sent in place of
	goesAlone  bool             // it is part of no such run
	observed   bool
	batchLimit int // if set, the most jobs that its batch may have
	outlook    outlook

	call protocol.Call
}

// Relayed is the body of a request that the proxy hands to the guard, with what a public request cannot say.
type Relayed struct {
	Body []byte
	// IsResolved means that the request's pipelines have been run ahead. Original is then the body as it was
	// sent, if they have changed it, since their result can differ each time.
	IsResolved bool
	Original   string
	// IsSingle means that it came by a single-document route, where an update meets more pipelines than in a bulk.
	IsSingle bool
	// Fields are further ones for its action line, each with a comma before it, and Params a query for its bulk.
	Fields, Params string
}

// BodyText returns the body without copying it, so the text is valid only until the job is recycled.
func (j *Job) BodyText() string { return unsafe.String(unsafe.SliceData(j.Body), len(j.Body)) }

// Fingerprint implements protocol.Content.
func (j *Job) Fingerprint() uint32 { return canonical.Fingerprint(cmp.Or(j.Original, j.BodyText())) }

// turnKey is what jobs that must take turns have in common.
func (j *Job) turnKey() store.Key { return store.Key{Space: j.space, ID: j.ID} }

// claimKey names the job's claim, once its name is resolved.
func (j *Job) claimKey() store.Key { return store.Key{Space: j.call.ResolvedSpace(), ID: j.ID} }

// result is the call's own, even for a job that ends without one.
func (j *Job) result() *protocol.Result { return j.call.Result() }

// Options are the parameters of a bulk. Only jobs with the same options share one.
type Options struct {
	Refresh             string
	WaitForActiveShards string
	Params              string // any others, as a query
}

const (
	running = iota
	parked  // until its caller has run Change
	done
)

// outlook is what a caller that leaves early must be told.
type outlook struct {
	cause      error
	inDoubt    bool
	unanswered bool
}

var jobs = sync.Pool{New: func() any { return new(Job) }}

// NewJob returns an empty job.
func NewJob() *Job {
	// It is emptied here, and not in Recycle, so that its memory is fetched once, by the core that fills it.
	j := jobs.Get().(*Job)
	body := j.Body[:0]
	*j = Job{}
	j.Body = body
	return j
}

// Done reports whether the job has its result.
func (j *Job) Done() bool { return j.state.Load() == done }

// Recycle ends the use of a job and its result. One that is not done is left alone, because its
// body may be in a request that outlives the caller.
func (j *Job) Recycle() {
	const largestKept = 4 << 10
	if !j.state.CompareAndSwap(done, running) {
		return
	}
	if cap(j.Body) > largestKept {
		j.Body = nil
	}
	jobs.Put(j)
}

// byStart orders jobs as they started.
func byStart(a, b *Job) int { return cmp.Compare(a.number, b.number) }

// size estimates what the job adds to a bulk.
func (j *Job) size() int {
	const framing = 100
	if j.call.Action().CopiesSource {
		return framing + len(j.ID) + len(j.call.Found().Source)
	}
	return framing + len(j.ID) + len(j.Body)
}

// parseUpdate learns from an update's body whether it is an upsert, or has a condition.
func (j *Job) parseUpdate() error {
	update, err := es.ParseUpdate(j.Body)
	if err != nil {
		return fault.Reject(err)
	}
	j.Patch, j.If, j.docAsUpsert = update.Patch, cmp.Or(update.If, j.If), update.DocAsUpsert
	switch {
	case update.Upserts && j.If.IsSet():
		return fault.Reject(es.Invalid("compare and write operations can not be used with upsert"))
	case update.Upserts:
		j.Kind = protocol.Upsert
	}
	return nil
}

// writesByName reports whether the job goes through the write lane of a name.
func (j *Job) writesByName() bool { return j.Name != "" && j.Kind != protocol.Locate }

// unfinished is the result of a job that its caller has left.
func (j *Job) unfinished(why error) protocol.Result {
	result := protocol.Result{Failure: protocol.Temporary, Err: fault.EndedAfter(why, j.outlook.cause)}
	result.Unanswered = j.outlook.unanswered
	if j.outlook.inDoubt {
		result.Failure = protocol.Unknown
	}
	return result
}

func (j *Job) context() context.Context { return j.session.ctx }

// Panic carries a panic in a user's function to the goroutine of the call that it belongs to.
type Panic struct {
	Value any
	Stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v\n%s", p.Value, p.Stack) }

// Protect runs a user's function, and returns its panic as a *Panic.
func Protect(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{value, debug.Stack()}
		}
	}()
	return run()
}

// Repanic goes on with the panic that err carries, if any.
func Repanic(err error) {
	if p, ok := errors.AsType[*Panic](err); ok {
		panic(p.Value)
	}
}
