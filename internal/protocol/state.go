package protocol

// State says which answer a call is waiting for.
type State uint8

// The states, in the order of the files that enter them.
const (
	Finished State = iota

	// start.go
	Resolving
	Guessing
	ConfirmingGuess

	// look.go, reach.go and follow.go
	ReadingClaim
	ReadingPlace
	RefreshingName
	ReadingNamed
	ReadingDestination
	ReadingRouting
	Searching
	Describing
	CheckingRole
	CheckingRoleToFollow
	Following
	Confirming

	// create.go and stream.go
	MakingIndex
	Claiming
	Writing
	ReadingEarlierGenerations
	TakingCopyBack

	// change.go and delete.go
	AskingCaller
	Changing
	Rerouting
	Vacating

	// relocate.go
	DescribingDestination

	// move.go, with the numbers of its steps
	BeginningMove // 1
	ReadingSource // 2
	Copying       // 3
	Readying      // 4
	Committing    // 5
	EndingMove    // 6

	// settle.go
	ReadingCopy
	CheckingRoleToSettle
	Abandoning
	DiscardingCopy
	ClearingMove

	// compare.go, permit.go and release.go
	DroppingFingerprint
	Undoing
	Releasing
)

var stateNames = [...]string{
	Finished: "Finished", Resolving: "Resolving", Guessing: "Guessing", ConfirmingGuess: "ConfirmingGuess",
	ReadingClaim: "ReadingClaim", ReadingPlace: "ReadingPlace", RefreshingName: "RefreshingName",
	ReadingNamed: "ReadingNamed", ReadingDestination: "ReadingDestination", ReadingRouting: "ReadingRouting",
	Searching: "Searching", Describing: "Describing",
	CheckingRole: "CheckingRole", CheckingRoleToFollow: "CheckingRoleToFollow", Following: "Following", Confirming: "Confirming",
	MakingIndex: "MakingIndex", Claiming: "Claiming", Writing: "Writing",
	ReadingEarlierGenerations: "ReadingEarlierGenerations", TakingCopyBack: "TakingCopyBack",
	AskingCaller: "AskingCaller", Changing: "Changing", Rerouting: "Rerouting", Vacating: "Vacating",
	DescribingDestination: "DescribingDestination", BeginningMove: "BeginningMove", ReadingSource: "ReadingSource", Copying: "Copying",
	Readying: "Readying", Committing: "Committing", EndingMove: "EndingMove",
	ReadingCopy: "ReadingCopy", CheckingRoleToSettle: "CheckingRoleToSettle", Abandoning: "Abandoning",
	DiscardingCopy: "DiscardingCopy", ClearingMove: "ClearingMove",
	DroppingFingerprint: "DroppingFingerprint", Undoing: "Undoing", Releasing: "Releasing",
}

func (s State) String() string { return stateNames[s] }

// hear gives an answer to the method that its state waits for.
func (c *Call) hear(a *Answer) *Action {
	switch c.state {
	case Resolving:
		return c.resolved(a)
	case Guessing:
		return c.guessed(a)
	case ConfirmingGuess:
		return c.guessConfirmed(a)
	case ReadingClaim:
		return c.claimRead(a)
	case ReadingPlace:
		return c.placeRead(a)
	case RefreshingName, MakingIndex:
		return c.nameRefreshed(a)
	case ReadingNamed, ReadingDestination, Searching:
		return c.elsewhereRead(a)
	case ReadingRouting:
		return c.routingRead(a)
	case Describing:
		return c.described(a)
	case CheckingRole, CheckingRoleToSettle:
		return c.roleChecked(a)
	case CheckingRoleToFollow:
		return c.roleToFollowChecked(a)
	case Following:
		return c.followed(a)
	case Confirming:
		return c.confirmed(a)
	case Claiming:
		return c.claimed(a)
	case Writing:
		return c.written(a)
	case ReadingEarlierGenerations:
		return c.earlierGenerationsRead(a)
	case TakingCopyBack:
		return c.copyTakenBack(a)
	case AskingCaller:
		return c.callerAsked(a)
	case Changing:
		return c.changed(a)
	case Rerouting:
		return c.rerouted()
	case Vacating:
		return c.vacated(a)
	case DescribingDestination:
		return c.destinationDescribed(a)
	case BeginningMove:
		return c.moveBegun(a)
	case ReadingSource:
		return c.sourceRead(a)
	case Copying:
		return c.copied(a)
	case Readying:
		return c.readied(a)
	case Committing:
		return c.committed(a)
	case EndingMove:
		return c.moveEnded(a)
	case ReadingCopy:
		return c.copyRead(a)
	case Abandoning:
		return c.abandoned(a)
	case DiscardingCopy:
		return c.copyDiscarded(a)
	case ClearingMove:
		return c.lookAfter(a)
	case DroppingFingerprint:
		return c.done()
	case Undoing:
		return c.undone(a)
	case Releasing:
		return c.released(a)
	default:
		panic("protocol: a finished call was given an answer")
	}
}

// states is a set.
type states uint64

func (set states) has(s State) bool { return set&(1<<s) != 0 }

func (set *states) add(s State) { *set |= 1 << s }
