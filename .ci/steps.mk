# The order of .ci/run. Each step is a target of the Makefile, and starts when those after its colon have passed.
# Three chains run side by side, so that the cores have work while tests wait for servers.

# These mostly wait for a control plane.
test-kube:
test-chart: test-kube

# These time servers and daemons, so they run one at a time.
test:
test-faults: test
test-packaging: test-faults
test-prometheus: test-packaging
test-browser: test-prometheus
test-node: test-browser
test-docs: test-node

# These only compute, and take the time that the others leave. `make test` leaves too little: a conformance case
# fails if it gets no answer in a minute.
lint: test
test-sabotage: lint
conformance: test-sabotage
lint test-sabotage conformance: NICE := nice -n 5

STEPS := test-kube test-chart test test-faults test-packaging test-prometheus test-browser test-node test-docs lint test-sabotage
ifneq ($(wildcard ../shared/checks),)
STEPS += conformance
else
$(info There is no ../shared/checks here, so the outside cases are not run.)
endif

SHELL := bash
.PHONY: all $(STEPS)
all: $(STEPS)

# A step's output is shown in one piece: here if it passes, and by .ci/run if it fails.
$(STEPS):
	@echo "=== $@ started"
	@$(NICE) $(MAKE) --no-print-directory $@ >$(LOGS)/$@.log 2>&1 || { mv $(LOGS)/$@.{log,failed}; exit 1; }; \
	cat $(LOGS)/$@.log; echo "=== $@ passed in $$SECONDS s"
