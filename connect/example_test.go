package connect_test

import (
	"context"
	"log"
	"net/http"

	"github.com/opensearch-project/opensearch-go/v4"

	"github.com/createonce/createonce/connect"
	"github.com/createonce/createonce/registry"
)

func ExampleClient() {
	client, err := opensearch.NewClient(opensearch.Config{Addresses: []string{"http://localhost:9200"}})
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Open(context.Background(), connect.Client(client), "createonce")
	if err != nil {
		log.Fatal(err)
	}
	log.Print("opened ", reg.Name())
}

func ExampleTransport() {
	transport := &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true}
	client, err := connect.Transport("http://localhost:9200", transport)
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Open(context.Background(), client, "createonce")
	if err != nil {
		log.Fatal(err)
	}
	log.Print("opened ", reg.Name())
}
