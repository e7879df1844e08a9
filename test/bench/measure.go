package main

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// compare has the subjects take turns at a measurement, and returns the median of each.
func compare[T any](opts options, subjects []T, measure func(T) (float64, error)) ([]float64, error) {
	results := make([][]float64, len(subjects))
	for range opts.rounds {
		for i, subject := range subjects {
			result, err := measure(subject)
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], result)
		}
	}
	medians := make([]float64, len(subjects))
	for i := range results {
		medians[i] = median(results[i])
	}
	return medians, nil
}

// perSecond has so many goroutines each do a step that many times, and returns the steps a second.
func perSecond(goroutines, steps int, step func(goroutine, i int) error) (float64, error) {
	var all errgroup.Group
	began := time.Now()
	for g := range goroutines {
		all.Go(func() (err error) {
			for i := 0; i < steps && err == nil; i++ {
				err = step(g, i)
			}
			return err
		})
	}
	err := all.Wait()
	return float64(goroutines*steps) / time.Since(began).Seconds(), err
}

// forEach does n steps, so many at a time.
func forEach(n, goroutines int, step func(i int) error) error {
	_, err := perSecond(goroutines, (n+goroutines-1)/goroutines, func(g, round int) error {
		i := round*goroutines + g
		if i >= n {
			return nil
		}
		return step(i)
	})
	return err
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// percentile returns milliseconds.
func percentile(times []time.Duration, percent int) float64 {
	sorted := slices.Sorted(slices.Values(times))
	return sorted[(len(sorted)-1)*percent/100].Seconds() * 1000
}
