package records

import (
	"cmp"
	"fmt"
	"net/url"
	"time"

	"github.com/wasmhooks/wasmhooks/store"
)

// offsetLayout is that of a zone which is given by its distance from UTC.
const offsetLayout = "-07:00"

// SummaryPath is the API's path for a summary.
func SummaryPath(f store.Filter, by store.Periods) string {
	query := Query(f)
	query.Set("zone", "Local") // the name of time.Local may be a path, which TakePeriods refuses
	if by.Zone != nil {
		query.Set("zone", by.Zone.String())
	}
	if by.Hourly {
		query.Set("by", "hour")
	}
	return "/v1/summary?" + query.Encode()
}

// PresentOffset is this machine's zone for a server, which cannot know it by name. Its hours start when
// the zone's do, but its days do not once the clocks have changed.
func PresentOffset() *time.Location {
	now := time.Now()
	_, seconds := now.Zone()
	return time.FixedZone(now.Format(offsetLayout), seconds)
}

// TakePeriods reads the keys by and zone, and takes them out of query. The default is by day, in UTC.
func TakePeriods(query url.Values) (by store.Periods, err error) {
	unit, zone := cmp.Or(query.Get("by"), "day"), query.Get("zone")
	query.Del("by")
	query.Del("zone")
	if unit != "day" && unit != "hour" {
		return by, fmt.Errorf("by: %.40q is not day or hour", unit)
	}
	by.Hourly = unit == "hour"
	if moment, err := time.ParseInLocation(offsetLayout, zone, time.UTC); err == nil && moment.UTC().Minute()%15 == 0 {
		by.Zone = moment.Location()
		return by, nil
	}
	by.Zone, err = time.LoadLocation(zone)
	if err != nil {
		return by, fmt.Errorf("zone: %.40q is no zone that this server knows: write one such as Europe/Paris, "+
			"or an offset such as -08:00 or %%2B05:30", zone)
	}
	return by, nil
}
