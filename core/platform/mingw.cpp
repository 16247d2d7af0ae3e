// Ways round the faults of MinGW's runtime.
#include <pthread.h>

#include <memory>

#include "core/platform/libm.hpp"
#include "core/platform/thread_object.hpp"

// The program's table of imports, where MinGW's functions of the same names do not hide them.
extern "C" double (*__imp_sin)(double), (*__imp_cos)(double), (*__imp_pow)(double, double);

namespace tapewind::detail::platform {
namespace {

struct ExitAction {
  void (*run)();
  ExitAction* earlier;
};

pthread_key_t newest_action;

void run_exit_actions(void* newest) {
  while (const std::unique_ptr<ExitAction> action{static_cast<ExitAction*>(newest)}) {
    pthread_setspecific(newest_action, action->earlier);
    action->run();
    newest = pthread_getspecific(newest_action);
  }
}

// Keys are cleaned up oldest first, so this one must be made before that of the threads' variables.
[[gnu::constructor(101)]] void make_key() { pthread_key_create(&newest_action, run_exit_actions); }

}  // namespace

void at_thread_exit(void (*action)()) {
  auto* const earlier = static_cast<ExitAction*>(pthread_getspecific(newest_action));
  pthread_setspecific(newest_action, new ExitAction{action, earlier});
}

double sin(double angle) { return __imp_sin(angle); }
double cos(double angle) { return __imp_cos(angle); }
double pow(double base, double exponent) { return __imp_pow(base, exponent); }

}  // namespace tapewind::detail::platform
