#pragma once

#include <httplib.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include <ratekit/version.hpp>

namespace ratekit::http::detail {

template <class Server>
concept HasWebSockets = requires {
  typename Server::WebSocketHandler;
};

/// A request to upgrade that has been admitted. cpp-httplib asks its pre-routing handler before it looks for a
/// WebSocket route. If there is one, no other handler is called. If there is none, it asks again.
class HttplibUpgrade {
 public:
  /// Wider than httplib's own test, which its compiled builds do not export.
  static bool isWanted(const httplib::Request& request) {
    return HasWebSockets<httplib::Server> && request.has_header("Upgrade");
  }

  /// `admitter` stands for the middleware. `onWebSocketEnd`, unless it is null, is called if no second question came.
  static void note(const httplib::Request& request, httplib::Response& response, const void* admitter,
                   void (*onWebSocketEnd)()) {
    if (!isWanted(request)) return;
    auto note = std::make_shared<Note>(Note{admitter});
    std::erase_if(notes(), [](const std::weak_ptr<Note>& each) { return each.expired(); });
    notes().push_back(note);
    // The response calls this when it is destroyed. It owns the note, which so cannot excuse a later request.
    auto& release = response.content_provider_resource_releaser_;
    release = [note = std::move(note), onWebSocketEnd, own = std::move(release)](bool succeeded) {
      if (own) own(succeeded);
      const bool isCopied = note.use_count() > 1;  // by a plain route, which is still at work
      if (std::exchange(note->isOpen, false) && !isCopied && onWebSocketEnd != nullptr) onWebSocketEnd();
    };
  }

  /// True once for each `note`.
  static bool isAskedAgain(const httplib::Request& request, const void* admitter) {
    return isWanted(request) && std::any_of(notes().begin(), notes().end(), [&](const std::weak_ptr<Note>& each) {
             const std::shared_ptr<Note> note = each.lock();
             return note && note->admitter == admitter && std::exchange(note->isOpen, false);
           });
  }

 private:
  struct Note {
    const void* admitter;
    bool isOpen = true;
  };

  /// One thread serves a request from start to end.
  static std::vector<std::weak_ptr<Note>>& notes() noexcept {
    thread_local std::vector<std::weak_ptr<Note>> all;
    return all;
  }
};

}  // namespace ratekit::http::detail
