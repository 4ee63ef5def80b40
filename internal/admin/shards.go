package admin

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/registry"
)

// Shards returns how many primary shards a registry has, or zero if there is no usable one of that name.
func Shards(ctx context.Context, client *elastic.Client, name string) (int, error) {
	r, err := registry.Open(ctx, client, name)
	if errors.Is(err, registry.ErrNotReady) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	// This is the request that Open makes, so it needs no further privilege.
	reply, err := es.Get[map[string]struct {
		Settings struct {
			Shards int `json:"index.number_of_shards,string"`
		} `json:"settings"`
	}](ctx, es.New(client), es.Path(r.Alias()), url.Values{"flat_settings": {"true"}})
	if err != nil {
		return 0, fmt.Errorf("read registry %q: %w", name, err)
	}
	for _, index := range reply {
		return index.Settings.Shards, nil
	}
	return 0, nil
}
