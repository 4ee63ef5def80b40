// Handler counts the visits to each page, in one document wherever that lives.
//
//	createonce init --indices 'pages-*'
//	go run ./examples/handler &
//	curl -X POST localhost:8080/visits/home
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

var (
	url    = flag.String("url", "http://localhost:9200", "the engine")
	name   = flag.String("registry", "createonce", "the registry")
	index  = flag.String("index", "<pages-{now/M}>", "where new pages go")
	listen = flag.String("listen", "localhost:8080", "the address to serve")
)

type page struct {
	Visits int `json:"visits"`
}

func main() {
	flag.Parse()
	log.Fatal(serve(context.Background()))
}

func serve(ctx context.Context) error {
	client, err := elastic.NewSimpleClient(elastic.SetURL(*url))
	if err != nil {
		return err
	}
	reg, err := registry.Open(ctx, client, *name)
	if err != nil {
		return err
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		return err
	}
	http.HandleFunc("POST /visits/{page}", func(w http.ResponseWriter, r *http.Request) {
		doc, err := visit(r.Context(), g, r.PathValue("page"))
		if err != nil {
			log.Print(err)
			w.WriteHeader(statusOf(err))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(doc.Source)
	})
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *listen)
	if err != nil {
		return err
	}
	log.Print("listening on ", listener.Addr())
	return (&http.Server{ReadHeaderTimeout: 10 * time.Second}).Serve(listener)
}

// visit creates the page at zero and then always updates it. Located can be this call's own write
// after a lost reply, so creating it at one and updating only on Located could count twice.
func visit(ctx context.Context, g *guard.Guard, id string) (resolver.Document, error) {
	_, err := g.CreateOrLocate(ctx, guard.Request{ID: id, Index: *index, Body: page{}})
	if err != nil {
		return resolver.Document{}, err
	}
	return g.Update(ctx, id, func(doc resolver.Document) (any, error) {
		var p page
		err := json.Unmarshal(doc.Source, &p)
		p.Visits++
		return p, err
	})
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, guard.ErrRejected):
		return http.StatusBadRequest
	case errors.Is(err, guard.ErrTemporary):
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
