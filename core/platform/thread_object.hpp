// A `thread_local` that has a destructor.
#pragma once

namespace tapewind::detail::platform {

#if defined(__MINGW32__)
// MinGW frees a thread's variables before it runs their destructors. This runs ahead of both.
void at_thread_exit(void (*action)());
#endif

// The calling thread's one `T`, made on first use and destroyed when the thread ends.
template <class T>
T& thread_object() {
#if defined(__MINGW32__)
  constinit thread_local T* object = nullptr;
  if (object == nullptr) {
    object = new T;
    at_thread_exit([] { delete object; });
  }
  return *object;
#else
  thread_local T object;
  return object;
#endif
}

}  // namespace tapewind::detail::platform
