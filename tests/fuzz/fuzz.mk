# The fuzz targets, for the Makefile. They are built in the fuzz variant alone.

FUZZ = *
FUZZ_SECONDS ?= 60
FUZZ_TARGETS = $(patsubst %.c,$(OUT)/%,$(wildcard $(FUZZ:%=tests/fuzz/fuzz_%.c)))
FUZZ_SHARED = $(filter-out tests/fuzz/fuzz_%,$(wildcard tests/fuzz/*.c))
FUZZ_REPLACED = ${shell sed -n 's/^REPLACE([^,]*, \(\w*\),.*/\1/p' $(FUZZ_SHARED) tests/fuzz/$(@F).c}
SEEDS = $(OUT)/seeds

# What `make test` runs of each: about two seconds' worth.
FUZZ_RUNS = 20000
$(addprefix $(OUT)/tests/fuzz/fuzz_,access.brief config.brief console.brief conversation.brief \
	faults.brief garbage.brief login.brief upgrade.brief): FUZZ_RUNS = 400
$(OUT)/tests/fuzz/fuzz_texts.brief: FUZZ_RUNS = 1000

.PHONY: fuzz fuzz-long fuzz-brief

fuzz:
	$(NEED) build fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) -k fuzz-long VARIANT=fuzz

fuzz-long: $(FUZZ_TARGETS:=.long)
	$(if $^,,$(error no fuzz target matches tests/fuzz/fuzz_$(FUZZ).c))

fuzz-brief: $(FUZZ_TARGETS:=.brief)

# Only the product's coverage guides the search.
$(BUILD)/fuzz/tests/fuzz/%.o: CODE_FLAGS += -fno-sanitize=fuzzer-no-link

$(FUZZ_TARGETS): %: %.o $(FUZZ_SHARED:%.c=$(OUT)/%.o) $(OUT)/libpgsluice.a
	$(LINK) -fsanitize=fuzzer $(FUZZ_REPLACED:%=-Wl,--wrap=%)

$(SEEDS): tests/fuzz/seeds.py $(OUT)/libpgsluice.a
	$(RM) -r $@
	$(RUN) $(PYTHON) $< $@

# $(1) is the corpus, and $(2) says when to stop. A failure leaves its input beside the target.
define run_fuzzer
mkdir -p $(1)
$< $(2) -entropic=0 -max_len=1024 -timeout=60 -dict=$(SEEDS)/$*.dict -artifact_prefix=$<- $(1) $(SEEDS)/$* \
	>$<.log 2>&1 || { tail -n 80 $<.log; exit 1; }
echo "$*: $$(grep DONE $<.log)"
endef

$(OUT)/tests/fuzz/fuzz_%.long: $(OUT)/tests/fuzz/fuzz_% $(SEEDS)
	$(call run_fuzzer,$(OUT)/corpus/$*,-max_total_time=$(FUZZ_SECONDS))

$(OUT)/tests/fuzz/fuzz_%.brief: $(OUT)/tests/fuzz/fuzz_% $(SEEDS)
	$(RM) -r $@-corpus
	$(call run_fuzzer,$@-corpus,-seed=1 -reload=0 -runs=$(FUZZ_RUNS))
