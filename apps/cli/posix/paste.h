#pragma once

#include <histedit.h>

namespace coppice::cli {

// Makes pasted text join the line that is being edited, line breaks and all. Most terminals mark where a paste starts
// and ends. In the others, a line break with more text already waiting behind it is taken as part of one.
void bind_paste_keys(EditLine* editor);

// While one exists, the terminal marks pastes.
class BracketedPaste {
 public:
  BracketedPaste();
  BracketedPaste(const BracketedPaste&) = delete;
  BracketedPaste& operator=(const BracketedPaste&) = delete;
  ~BracketedPaste();
};

}  // namespace coppice::cli
