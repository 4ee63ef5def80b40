// Command cost imports a file twice, and prints the CPU time and allocations of each pass for one document.
// It uses only what the release has, so that it builds against both. Each line is an ID, a space and a body.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func spent() (cpu time.Duration, allocations uint64) {
	var (
		usage  syscall.Rusage
		memory runtime.MemStats
	)
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	runtime.ReadMemStats(&memory)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), memory.Mallocs
}

func main() {
	ctx, url, name, index := context.Background(), os.Args[1], os.Args[2], os.Args[3]
	var reqs []guard.Request
	for line := range bytes.Lines(must(os.ReadFile(os.Args[4]))) {
		id, body, _ := bytes.Cut(line, []byte(" "))
		reqs = append(reqs, guard.Request{ID: string(id), Index: index, Body: json.RawMessage(body)})
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 16, DisableCompression: true}
	client := must(elastic.NewSimpleClient(elastic.SetURL(url), elastic.SetHttpClient(&http.Client{Transport: transport})))
	for range 2 {
		g := must(guard.New(must(registry.Open(ctx, client, name)), guard.Config{}))
		runtime.GC()
		cpuBefore, allocationsBefore := spent()
		began := time.Now()
		must(0, g.Import(ctx, func(yield func(guard.Request, error) bool) {
			for _, req := range reqs {
				if !yield(req, nil) {
					return
				}
			}
		}, func(result guard.Result) error { return result.Err }))
		cpu, allocations := spent()
		count := float64(len(reqs))
		fmt.Println(float64((cpu-cpuBefore).Microseconds())/count, float64(allocations-allocationsBefore)/count, count/time.Since(began).Seconds())
	}
}
