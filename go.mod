module github.com/createonce/createonce

go 1.26.0

require (
	github.com/olivere/elastic/v7 v7.0.32
	github.com/tidwall/gjson v1.21.0
	golang.org/x/sync v0.25.0
)

require (
	github.com/google/go-cmp v0.6.0 // indirect
	github.com/josharian/intern v1.0.0 // indirect
	github.com/mailru/easyjson v0.7.7 // indirect
	github.com/pkg/errors v0.9.1 // indirect
	github.com/tidwall/match v1.1.1 // indirect
	github.com/tidwall/pretty v1.3.0 // indirect
)
