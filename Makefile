# PG=17 picks the major version for every target but install. The default is the distribution's.
PG_CONFIG ?= pg_config
export PG

.PHONY: all help demo demo-cluster demo-feed install package test torture bench check-install clean

all: ## Build a release for the PostgreSQL of PG_CONFIG
	@scripts/install --build-only "$(PG_CONFIG)"

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

demo: ## Mint and decode IDs on a throwaway server
	@scripts/demo

demo-cluster: ## Grow a throwaway cluster to three servers under load
	@scripts/demo-cluster

demo-feed: ## Show the news feed on a throwaway server
	@scripts/demo-feed

install: ## Install a release build into the PostgreSQL of PG_CONFIG
	@scripts/install "$(PG_CONFIG)"

package: ## Build a .deb and a tarball in dist/
	@scripts/package

test: ## Run the checks and tests, or those named in SUITES
	@scripts/test $(SUITES)

torture: ## Mint through 200 crashes, and interrupt 300 moves
	@scripts/torture

bench: ## Run the benchmarks, or those named in SUITES
	@scripts/bench $(SUITES)

check-install: ## Run the README's example on the packages and on an installed clone
	@scripts/check-install

clean: ## Remove what was built
	rm -rf target dist
