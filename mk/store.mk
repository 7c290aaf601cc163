INTEROP += interop-store
BENCH += bench-store bench-console bench-goal

.PHONY: interop-store bench-store bench-console bench-goal

# With this tag the store's own tests run on PostgreSQL, behind PgBouncer.
interop-store:
	$(call apt,pg_ctlcluster,postgresql)
	$(call apt,/usr/sbin/pgbouncer,pgbouncer)
	go test -tags interop -count=1 ./store

bench-store:
	cd bench && go run ./store

# BENCH_CONSOLE="-decisions 100000 -only sqlite" runs a part.
bench-console: build
	$(call apt,pg_ctlcluster,postgresql)
	cd bench && go run ./console -agent $(CURDIR)/bin/agent $(BENCH_CONSOLE)

bench-goal:
	cd bench && go run ./goal
