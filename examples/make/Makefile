# The program of ../cmake, built with Make: `make run`. With AUTOTUNE_FLAGS=--locked it never tunes.
SOURCES = ../cmake
AUTOTUNE_FLAGS =
TUNE = autotune build $(SOURCES)/saxpy.toml --size n=4096,65536 --verify-size n=50001 --counters none

saxpy: $(SOURCES)/main.c saxpy_tuned.h
	$(CC) -std=c99 $(CFLAGS) -I. $< -o $@ -lOpenCL

saxpy_tuned.h: Makefile
	$(TUNE) --output $@ $(AUTOTUNE_FLAGS)

-include saxpy_tuned.h.d

.PHONY: run check
run: saxpy
	./saxpy $(SOURCES)/saxpy.cl

check: saxpy_tuned.h
	$(TUNE) --check
