package cli

// scopeFilter is for the commands that can work on every scope.
type scopeFilter struct {
	Scope string `placeholder:"NAME" help:"Look at this scope only."`
}

// scopeChoice is for the commands that take IDs.
type scopeChoice struct {
	Scope string `placeholder:"NAME" help:"The scope of the IDs, if there are several. With --each-series, NAME/INDEX for any index of their series."`
}
