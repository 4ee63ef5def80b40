package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/cluster/access"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/store"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func TestBlame(t *testing.T) {
	var (
		closed    = &es.Error{Status: 400, Type: "index_closed_exception"}
		blocked   = &es.Error{Status: 403, Type: "cluster_block_exception"}
		flooded   = &es.Error{Status: 429, Type: "cluster_block_exception"}
		forbidden = &es.Error{Status: 403, Type: "security_exception"}
		throttled = &es.Error{Status: 429, Type: "es_rejected_execution_exception"}
		away      = fault.Unsent(errors.New("connection refused"))
	)
	for want, errs := range map[blame][]error{
		theDocument:    {forbidden, fault.Reject(errors.New("bad")), guard.ErrRejected},
		theMoment:      {fault.Reject(store.ErrUncovered), throttled, flooded, away, guard.ErrPending, registryFault{throttled}, registryFault{away}},
		theCredentials: {&es.Error{Status: 401}, registryFault{&es.Error{Status: 401, Type: "security_exception"}}},
		theGrant:       {registryFault{forbidden}, registryFault{&es.Error{Status: 403}}, registryFault{access.ErrLimited}},
		theRegistry:    {registryFault{closed}, registryFault{blocked}, registryFault{flooded}, registry.ErrNotReady},
		theSetUp:       {closed, blocked, &es.Error{Status: 400, Type: "never_heard_of"}, errors.New("anything else")},
	} {
		for _, err := range errs {
			require.Equal(t, want, blameFor(fmt.Errorf("wrapped: %w", err)), "%#v", err)
		}
	}
}

func withStatuses(statuses ...int) []action {
	actions := make([]action, len(statuses))
	for i, status := range statuses {
		actions[i].hasID = status != http.StatusOK // which stands for a write that must not come twice
		actions[i].answer = failed(&actions[i], refuse(reasonSetUp, status, "why"))
		if status < http.StatusMultipleChoices {
			actions[i].answer = answer{status: status, outcome: created, stored: &guard.Result{}}
		}
	}
	return actions
}

func TestABulkFailsWholeOnlyIfAllOfItMayBeSentAgain(t *testing.T) {
	for want, bulks := range map[int][][]int{
		0:   {{200, 429}, {201, 409}, {400}, {500}, {200, 401}},
		429: {{429, 429}, {400, 429}, {201, 429}},
		503: {{429, 503, 429}},
		401: {{503, 401}},
	} {
		for _, statuses := range bulks {
			got := 0
			if whole := (&work{actions: withStatuses(statuses...)}).wholeFailure(); whole != nil {
				got = whole.status
			}
			require.Equal(t, want, got, statuses)
		}
	}
}

func TestBulkReply(t *testing.T) {
	stored := &guard.Result{Version: resolver.Version{Number: 2, SeqNo: 0, PrimaryTerm: 1}, Shards: guard.Shards{Total: 2, Successful: 1}}
	actions := []action{
		{verb: verbIndex, id: `a"`, hasID: true, answer: answer{status: 200, outcome: replaced, index: "i", stored: stored}},
		{verb: verbCreate, id: "b", hasID: true, answer: answer{status: 200, outcome: dropped, index: "i", stored: &guard.Result{}}},
		{verb: verbDelete, answer: answer{status: 404, outcome: forwarded, raw: `{"delete":{"_type":"_doc","_id":"c","result":"not_found","status":404}}`}},
	}
	require.JSONEq(t, `{"took":1000,"errors":false,"items":[
		{"index":{"_index":"i","_type":"_doc","_id":"a\"","_version":2,"_seq_no":0,"_primary_term":1,"result":"updated","forced_refresh":true,
			"_shards":{"total":2,"successful":1,"failed":0},"status":200}},
		{"create":{"_index":"i","_type":"_doc","_id":"b","_version":-3,"result":"noop","_shards":{"total":0,"successful":0,"failed":0},"status":200}},
		{"delete":{"_type":"_doc","_id":"c","result":"not_found","status":404}}]}`,
		string(style{types: true, forcedRefresh: true}.bulkReply(actions, time.Second, nil)))

	reply := gjson.ParseBytes(style{traces: true}.bulkReply(withStatuses(201, 401), 0, nil))
	require.True(t, reply.Get("errors").Bool())
	require.EqualValues(t, 503, reply.Get("items.1.*.status").Int(), "shippers drop an item that gets 401")
	require.Contains(t, reply.Get("items.1.*.error.stack_trace").Str, "credentials")
}
