#ifdef _WIN32
__declspec(dllimport)
#endif
int twice(int value);

int call_twice(int value) {
  return twice(value);
}
