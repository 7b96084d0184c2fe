package api

// Reasons of the Current condition.
const (
	NotOptedIn     = "NotOptedIn"
	NeverRestarted = "NeverRestarted"
	LeftAlone      = "LeftAlone"
	Waiting        = "Waiting"
	Braked         = "Braked"
	Blocked        = "Blocked"
	Restarting     = "Restarting"
	WouldRestart   = "WouldRestart"
)
