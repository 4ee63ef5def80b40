//go:build unix

package integration

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/registry"
)

const (
	clusterGrace  = time.Second
	workerTimeout = 10 * time.Second
	workerBurst   = 200
	workerPace    = 200 * time.Millisecond
)

// worker is an importer process of the cluster test. It reads IDs from standard input, and prints
// a line for each that it may now discard.
type worker struct{ design, url, prefix, index, name string }

func TestClusterWorker(t *testing.T) {
	args := strings.Fields(os.Getenv("CREATEONCE_TEST_WORKER"))
	if len(args) == 0 {
		t.Skip("this is a process that TestClusterUnderFaults starts")
	}
	w := worker{args[0], args[1], args[2], args[3], args[4]}
	var ids []string
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		ids = append(ids, lines.Text())
	}
	if w.design == "guard" {
		w.importGuarded(t, ids)
		return
	}
	client := es.New(clientFor(t, w.url)).WithTimeout(workerTimeout)
	for burst := range slices.Chunk(ids, workerBurst) {
		next := time.Now().Add(workerPace)
		w.importNaively(t.Context(), client, burst)
		time.Sleep(time.Until(next))
	}
}

func (w worker) body() string { return `{"by":"` + w.name + `"}` }

func (w worker) acknowledge(id string, outcome guard.Outcome, index string, called time.Time) {
	fmt.Println("ack", id, outcome, index, w.name, called.UnixNano(), time.Now().UnixNano())
}

func (w worker) importGuarded(t *testing.T, ids []string) {
	reg, err := registry.Open(t.Context(), clientFor(t, w.url), w.prefix)
	require.NoError(t, err)
	g, err := guard.New(reg, guard.Config{Grace: clusterGrace, RequestTimeout: workerTimeout})
	require.NoError(t, err)
	err = g.Import(t.Context(), func(yield func(guard.Request, error) bool) {
		for i, id := range ids {
			if i%workerBurst == 0 {
				time.Sleep(workerPace)
			}
			if !yield(guard.Request{ID: id, Index: w.index, Body: w.body(), Tag: time.Now()}, nil) {
				return
			}
		}
	}, func(result guard.Result) error {
		if result.Err == nil {
			w.acknowledge(result.ID, result.Outcome, result.Index, result.Tag.(time.Time))
		}
		return nil
	})
	if err != nil && !errors.Is(err, guard.ErrTemporary) {
		fmt.Println("stop", err)
	}
}

// importNaively is the control: claim, write, and drop the claim on an error.
func (w worker) importNaively(ctx context.Context, client es.Client, ids []string) {
	called := time.Now()
	bulk := func(writes []es.Write) []es.Written {
		if len(writes) == 0 {
			return nil
		}
		answers, err := es.Bulk{}.Send(ctx, client, writes)
		if err != nil {
			answers = slices.Repeat([]es.Written{{Err: err}}, len(writes))
		}
		return answers
	}
	var claims, documents, releases, failed []es.Write
	var taken []es.Ref
	for _, id := range ids {
		claims = append(claims, es.Write{Action: es.Create, Index: w.prefix, ID: id, Body: []byte(`{"index":"` + w.index + `"}`)})
	}
	for i, answer := range bulk(claims) {
		if answer.Err == nil {
			documents = append(documents, es.Write{Action: es.Create, Index: w.index, ID: ids[i], Body: []byte(w.body())})
			releases = append(releases, es.Write{Action: es.Delete, Index: w.prefix, ID: ids[i], If: answer.Version})
		} else if fault.Classify(answer.Err) == fault.Conflict {
			taken = append(taken, es.Ref{ID: ids[i], Index: w.prefix})
		}
	}
	for i, answer := range bulk(documents) {
		if answer.Err == nil {
			w.acknowledge(documents[i].ID, guard.Created, w.index, called)
		} else {
			failed = append(failed, releases[i])
		}
	}
	bulk(failed)
	if len(taken) > 0 {
		holders, _ := es.MultiGet{Source: true}.Send(ctx, client, taken)
		for i, holder := range holders {
			if holder.Found {
				w.acknowledge(taken[i].ID, guard.Located, gjson.Get(holder.Source, "index").Str, called)
			}
		}
	}
}
