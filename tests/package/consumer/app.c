#include <indwell/indwell.h>
#include <stdio.h>

int main(int argc, char** argv) {
  float x[4] = {1, 2, 3, 4};
  float y[4] = {0};
  indwell_tensor host = {.memory = INDWELL_MEMORY_HOST, .type = INDWELL_TYPE_FLOAT32, .rank = 1, .shape = {4}};
  indwell_input input = {.name = "x", .tensor = host};
  indwell_output output = {.name = "y", .place = INDWELL_PLACE_TENSOR, .tensor = host};
  input.tensor.data = x;
  output.tensor.data = y;
  indwell_run run = {sizeof run, NULL, &input, 1, sizeof input, &output, 1, sizeof output};

  indwell_device* device = NULL;
  indwell_session* session = NULL;
  indwell_error* error = indwell_device_open(NULL, &device);
  if (!error) error = indwell_session_load(device, argv[argc - 1], NULL, &session);
  if (!error) error = indwell_session_run(session, &run, NULL);
  if (error) {
    puts(indwell_error_get_message(error));
  } else {
    printf("y = %g %g %g %g\n", y[0], y[1], y[2], y[3]);
  }
  return error != NULL;
}
