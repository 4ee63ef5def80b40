package guard_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
)

// BenchmarkTenants compares an ID space for each of 5,000 tenants with one scope over the same indices.
// A real node holds only 1,000 shards by default, so the in-memory engine stands in, and the memory includes its own.
func BenchmarkTenants(b *testing.B) {
	var one, each cost
	for b.Loop() {
		one.add(importForTenants(b, false))
		each.add(importForTenants(b, true))
	}
	b.ReportMetric(float64(one.time)/float64(each.time), "speed-ratio")
	b.ReportMetric(float64(each.kept)/float64(one.kept), "memory-ratio")
}

type cost struct {
	time time.Duration
	kept int64
}

func (c *cost) add(other cost) {
	c.time += other.time
	c.kept += other.kept
}

func importForTenants(b *testing.B, eachSeries bool) cost {
	const tenants, documents = 5000, 200_000
	engine := memengine.New()
	reg, err := registry.Init(b.Context(), engine.Client(), "registry", registry.Spec{Indices: []string{"rows-*"}, EachSeries: &eachSeries})
	require.NoError(b, err)
	indices := make([]string, tenants)
	for i := range indices {
		indices[i] = fmt.Sprintf("rows-t%dx-2025.01", i)
		require.Equal(b, http.StatusOK, engine.Do(http.MethodPut, "/"+indices[i], "").Status)
	}
	g, err := guard.New(reg, guard.Config{})
	require.NoError(b, err)
	store := func(from, to int) {
		requests := func(yield func(guard.Request, error) bool) {
			for i := from; i < to; i++ {
				if !yield(guard.Request{ID: fmt.Sprint("row-", i), Index: indices[i%tenants], Body: `{"n":1}`}, nil) {
					return
				}
			}
		}
		require.NoError(b, g.Import(b.Context(), requests, nil))
	}

	before := heap()
	store(0, tenants) // the first write to each name looks it up
	began := time.Now()
	store(tenants, documents)
	spent := cost{time.Since(began), heap() - before}
	require.EqualValues(b, documents, g.Stats().Created)
	require.NoError(b, g.Close(b.Context()))
	return spent
}
