heat: heat.c
	$(CC) -O2 $(CFLAGS) $< -o $@ $(LDFLAGS) -lOpenCL
