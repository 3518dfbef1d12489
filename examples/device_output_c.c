/* In plain C: a host input, and an output in memory that the application made with cudaMalloc.
 * Usage: device_output_c add_one.onnx */
#include <cuda_runtime_api.h>
#include <indwell/indwell.h>
#include <stdio.h>
#include <stdlib.h>

static void check(indwell_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", indwell_error_get_message(error));
  indwell_error_release(error);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  void* my_pointer = NULL;
  cudaStream_t my_stream = NULL;
  if (cudaMalloc(&my_pointer, 4 * sizeof(float)) != cudaSuccess || cudaStreamCreate(&my_stream) != cudaSuccess) {
    puts("This example needs a GPU.");
    return 77;
  }

  indwell_device_options options = {.struct_size = sizeof options, .kind = INDWELL_DEVICE_CUDA};
  indwell_device* gpu = NULL;
  indwell_stream* stream = NULL;
  indwell_session* session = NULL;
  check(indwell_device_open(&options, &gpu));
  check(indwell_stream_wrap(gpu, my_stream, &stream));
  check(indwell_session_load(gpu, argv[1], NULL, &session));

  float x[4] = {1, 2, 3, 4};
  indwell_input input = {
      .name = "x",
      .tensor = {.data = x, .memory = INDWELL_MEMORY_HOST, .type = INDWELL_TYPE_FLOAT32, .rank = 1, .shape = {4}}};
  indwell_output output = {
      .name = "y",
      .place = INDWELL_PLACE_TENSOR,
      .tensor = {
          .data = my_pointer, .memory = INDWELL_MEMORY_DEVICE, .type = INDWELL_TYPE_FLOAT32, .rank = 1, .shape = {4}}};
  indwell_run run = {.struct_size = sizeof run,
                     .stream = stream,
                     .inputs = &input,
                     .input_count = 1,
                     .input_stride = sizeof input,
                     .outputs = &output,
                     .output_count = 1,
                     .output_stride = sizeof output};
  check(indwell_session_run(session, &run, NULL));

  /* The run is in the stream's order, so the application's own work sees its result. */
  float y[4] = {0};
  cudaMemcpyAsync(y, my_pointer, sizeof y, cudaMemcpyDeviceToHost, my_stream);
  cudaStreamSynchronize(my_stream);
  printf("y = %g %g %g %g\n", y[0], y[1], y[2], y[3]);

  indwell_session_release(session);
  indwell_stream_release(stream);
  indwell_device_release(gpu);
  cudaStreamDestroy(my_stream);
  cudaFree(my_pointer);
  return y[0] == 2 && y[1] == 3 && y[2] == 4 && y[3] == 5 ? 0 : 1;
}
