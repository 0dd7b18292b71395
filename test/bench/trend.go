package main

// allowance is how much a figure may rise and still be flat: a fraction of itself, plus an amount.
type allowance struct{ fraction, amount float64 }

var (
	memoryAllowance     = allowance{0.05, 2}
	goroutineAllowance  = allowance{0, 10}
	descriptorAllowance = allowance{0, spareDescriptors}
)

// trend compares the median of the first third of some readings with that of the last third.
// Medians see through the GC's sawtooth and a passing burst, but not through a steady rise.
type trend struct{ early, late float64 }

func trendOf(readings []float64) trend {
	third := (len(readings) + 2) / 3
	return trend{median(readings[:third]), median(readings[len(readings)-third:])}
}

func (t trend) flat(within allowance) bool {
	return t.late <= t.early*(1+within.fraction)+within.amount
}
