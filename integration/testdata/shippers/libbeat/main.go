// Libbeat stands in for Filebeat, whose configuration its argument names. It follows the first input's first file,
// and publishes each line through libbeat's own processors, queue and output.
package main

import (
	"bufio"
	"io"
	"log"
	"os"
	"time"

	"github.com/elastic/beats/v7/libbeat/beat"
	"github.com/elastic/beats/v7/libbeat/common"
	"github.com/elastic/beats/v7/libbeat/logp"
	"github.com/elastic/beats/v7/libbeat/outputs"
	_ "github.com/elastic/beats/v7/libbeat/outputs/elasticsearch"
	"github.com/elastic/beats/v7/libbeat/outputs/outil"
	"github.com/elastic/beats/v7/libbeat/processors"
	_ "github.com/elastic/beats/v7/libbeat/processors/fingerprint"
	"github.com/elastic/beats/v7/libbeat/publisher/pipeline"
	_ "github.com/elastic/beats/v7/libbeat/publisher/queue/memqueue"
)

// indexSetting takes the index from the output's settings, as Filebeat does when ILM is off.
type indexSetting struct{}

func (indexSetting) BuildSelector(output *common.Config) (outputs.IndexSelector, error) {
	return outil.BuildSelectorFromConfig(output, outil.Settings{Key: "index", MultiKey: "indices", EnableSingleOnly: true, FailEmpty: true})
}

func main() {
	check(logp.DevelopmentSetup(logp.WithLevel(logp.InfoLevel)))
	var config struct {
		Inputs     []struct{ Paths []string } `config:"filebeat.inputs"`
		Processors processors.PluginConfig    `config:"processors"`
		Output     common.ConfigNamespace     `config:"output"`
	}
	file, err := common.LoadFile(os.Args[1])
	check(err)
	check(file.Unpack(&config))
	steps, err := processors.New(config.Processors)
	check(err)

	info := beat.Info{Beat: "filebeat", Version: "7.17.29"}
	publisher, err := pipeline.Load(info, pipeline.Monitors{}, pipeline.Config{}, nil, func(stats outputs.Observer) (string, outputs.Group, error) {
		group, err := outputs.Load(indexSetting{}, info, stats, config.Output.Name(), config.Output.Config())
		return config.Output.Name(), group, err
	})
	check(err)
	// Filebeat's inputs connect in this mode, in which max_retries does not apply.
	client, err := publisher.ConnectWith(beat.ClientConfig{PublishMode: beat.GuaranteedSend})
	check(err)

	input, err := os.Open(config.Inputs[0].Paths[0])
	check(err)
	lines := bufio.NewScanner(follower{input})
	for lines.Scan() {
		event, err := steps.Run(&beat.Event{Timestamp: time.Now(), Fields: common.MapStr{"message": lines.Text()}})
		check(err)
		client.Publish(*event)
	}
	check(lines.Err())
}

// follower waits at the end of a file for more.
type follower struct{ io.Reader }

func (f follower) Read(p []byte) (int, error) {
	for {
		if n, err := f.Reader.Read(p); err != io.EOF {
			return n, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
